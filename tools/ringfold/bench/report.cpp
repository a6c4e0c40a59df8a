#include "bench/report.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "chart.hpp"
#include "parse.hpp"
#include "ringfold/info.hpp"

namespace ringfold::cli {
namespace {

using Text = std::string_view;

std::string call_columns(Text size, Text count, Text type, Text op, Text root) {
  return fmt::format("{:>11} {:>11} {:>8} {:>7} {:>4}", size, count, type, op, root);
}

std::string timing_columns(Text time, Text algbw, Text busbw, Text wrong) {
  return fmt::format(" {:>9} {:>7} {:>7} {:>6}", time, algbw, busbw, wrong);
}

std::string traffic_columns(Text algorithm, Text sent, Text bound) {
  return fmt::format(" {:>10} {:>11} {:>11}\n", algorithm, sent, bound);
}

std::string wrong_text(const std::optional<std::uint64_t>& wrong) {
  return wrong ? std::to_string(*wrong) : "N/A";
}

std::string figure(double value) {
  return fmt::format("{:.{}f}", value, value < 100 ? 2 : value < 10'000 ? 1 : 0);
}

std::string timing_columns(const Measurement& measured) {
  return timing_columns(figure(measured.time_us), figure(measured.algbw_gbs),
                        figure(measured.busbw_gbs), wrong_text(measured.wrong));
}

std::string ranks_text(int ranks) { return fmt::format("{} rank{}", ranks, ranks == 1 ? "" : "s"); }

std::string reduction_text(const Row& row) {
  return fmt::format("{} {}", to_string(row.type), to_string(row.op));
}

void add_point(Chart& chart, const std::string& name, Point point) {
  auto series = std::find_if(chart.series.begin(), chart.series.end(),
                             [&](const Series& other) { return other.name == name; });
  if (series == chart.series.end()) series = chart.series.insert(series, {name});
  series->points.push_back(point);
}

}  // namespace

std::string table_header(const Sweep& sweep, int ranks, std::string_view transport) {
  const std::string names = timing_columns("time", "algbw", "busbw", "#wrong");
  const std::string units = timing_columns("(us)", "(GB/s)", "(GB/s)", "");
  const std::string indent = call_columns("", "", "", "", "");
  return fmt::format("# ringfold {}: {} on {}, transport {}, {} to {}, {}\n#\n", version(),
                     sweep.collective.name, ranks_text(ranks), transport,
                     format_size(static_cast<double>(sweep.sizes.front())),
                     format_size(static_cast<double>(sweep.sizes.back())),
                     sweep.checks > 0 ? "every element checked" : "not checked") +
         fmt::format("#{}{:^{}}{:>20}\n", indent, "out-of-place", names.size(), "in-place") + '#' +
         call_columns("size", "count", "type", "redop", "root") + names + names +
         traffic_columns("algorithm", "sent", "bound") + '#' +
         call_columns("(B)", "(elements)", "", "", "") + units + units +
         traffic_columns("", "(B)", "(B)");
}

std::string table_row(const Row& row) {
  return ' ' +
         call_columns(std::to_string(row.bytes()), std::to_string(row.count), column_name(row.type),
                      column_name(row.op), "-1") +
         timing_columns(row.out_of_place) + timing_columns(row.in_place) +
         traffic_columns(row.in_place.algorithm, std::to_string(row.in_place.sent_bytes),
                         std::to_string(row.in_place.bound_bytes));
}

std::string table_footer(const SweepResult& result) {
  const auto wrong = result.wrong();
  const Text verdict = !wrong ? "" : *wrong == 0 ? " OK" : " FAILED";
  return fmt::format("# Out of bounds values : {}{}\n# Avg bus bandwidth    : {:.4g}\n#\n",
                     wrong_text(wrong), verdict, result.average_busbw_gbs());
}

std::string plot(const SweepResult& result) {
  const Row& first = result.rows.front();
  const bool one_reduction = reduction_text(first) == reduction_text(result.rows.back());
  // One rank has no bus.
  const bool bus = result.ranks > 1;
  const Axis size{"Size", Axis::Ticks::bytes};
  Chart charts[] = {{size, {bus ? "Bus bandwidth (GB/s)" : "Algorithm bandwidth (GB/s)"}},
                    {size, {"Time (µs)"}}};
  for (const Row& row : result.rows) {
    std::string name = row.requested_algorithm;
    if (!one_reduction) name += ", " + reduction_text(row);
    const auto bytes = static_cast<double>(row.bytes());
    add_point(charts[0], name, {bytes, bus ? row.in_place.busbw_gbs : row.in_place.algbw_gbs});
    add_point(charts[1], name, {bytes, row.in_place.time_us});
  }
  return render_svg(
      fmt::format("{} in place on {}, transport {}{}", result.collective, ranks_text(result.ranks),
                  first.in_place.transport, one_reduction ? ", " + reduction_text(first) : ""),
      charts);
}

}  // namespace ringfold::cli
