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
  return fmt::format(" {:>18} {:>11} {:>11}", algorithm, sent, bound);
}

// Ends the line.
std::string mode_columns(const Sweep& sweep, Text mode, Text ratio) {
  return sweep.compares_modes() ? fmt::format(" {:>12} {:>6}\n", mode, ratio) : "\n";
}

Text mode_name(const Row& row) { return row.reproducible == true ? "reproducible" : "default"; }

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

std::string payload_text(const Payload& payload) {
  const Text type = to_string(payload.type);
  return payload.op ? fmt::format("{} {}", type, to_string(*payload.op)) : std::string(type);
}

std::string conditions_text(const Sweep& sweep) {
  std::string text;
  if (sweep.modes.front() == true) text += "reproducible, ";
  if (sweep.from_allocator) text += "buffers from the allocator, ";
  return text + (sweep.checks > 0 ? "every element checked" : "not checked");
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
                     format_size(static_cast<double>(sweep.sizes.back())), conditions_text(sweep)) +
         fmt::format("#{}{:^{}}{:>20}\n", indent, "out-of-place", names.size(), "in-place") + '#' +
         call_columns("size", "count", "type", "redop", "root") + names + names +
         traffic_columns("algorithm", "sent", "bound") + mode_columns(sweep, "mode", "ratio") +
         '#' + call_columns("(B)", "(elements)", "", "", "") + units + units +
         traffic_columns("", "(B)", "(B)") + '\n';
}

std::string table_row(const Sweep& sweep, const Row& row) {
  const auto& [type, op] = row.payload;
  const Measurement& headline = row.headline();
  return ' ' +
         call_columns(std::to_string(row.bytes), std::to_string(row.count), column_name(type),
                      op ? column_name(*op) : "none", std::to_string(row.root)) +
         timing_columns(row.out_of_place) +
         (row.in_place ? timing_columns(*row.in_place)
                       : timing_columns("N/A", "N/A", "N/A", "N/A")) +
         traffic_columns(headline.algorithm, std::to_string(headline.sent_bytes),
                         std::to_string(headline.bound_bytes)) +
         mode_columns(sweep, mode_name(row), figure(headline.time_ratio.value_or(1)));
}

std::string table_footer(const SweepResult& result) {
  const auto wrong = result.wrong();
  const Text verdict = !wrong ? "" : *wrong == 0 ? " OK" : " FAILED";
  return fmt::format("# Out of bounds values : {}{}\n# Avg bus bandwidth    : {:.4g}\n#\n",
                     wrong_text(wrong), verdict, result.average_busbw_gbs());
}

std::string plot(const SweepResult& result) {
  const Row& first = result.rows.front();
  const auto varies = [&](auto field) {
    return std::any_of(result.rows.begin(), result.rows.end(),
                       [&](const Row& row) { return row.*field != first.*field; });
  };
  const bool many_payloads = varies(&Row::payload);
  const bool many_roots = varies(&Row::root);
  const bool many_modes = varies(&Row::reproducible);
  // One rank has no bus.
  const bool bus = result.ranks > 1;
  const Axis size{"Size", Axis::Ticks::bytes};
  Chart charts[] = {{size, {bus ? "Bus bandwidth (GB/s)" : "Algorithm bandwidth (GB/s)"}},
                    {size, {"Time (µs)"}}};
  for (const Row& row : result.rows) {
    std::string name = row.requested_algorithm;
    if (many_payloads) name += ", " + payload_text(row.payload);
    if (many_roots) name += fmt::format(", root {}", row.root);
    if (many_modes) name += fmt::format(", {}", mode_name(row));
    const auto bytes = static_cast<double>(row.bytes);
    const Measurement& headline = row.headline();
    add_point(charts[0], name, {bytes, bus ? headline.busbw_gbs : headline.algbw_gbs});
    add_point(charts[1], name, {bytes, headline.time_us});
  }
  return render_svg(fmt::format("{}{} on {}, transport {}{}", result.collective,
                                first.in_place ? " in place" : "", ranks_text(result.ranks),
                                first.headline().transport,
                                many_payloads ? "" : ", " + payload_text(first.payload)),
                    charts);
}

}  // namespace ringfold::cli
