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

std::string mode_columns(const Sweep& sweep, Text mode, Text ratio) {
  return sweep.compares_modes() ? fmt::format(" {:>12} {:>6}", mode, ratio) : "";
}

// For one placement.
std::string nccl_columns(const Rig& rig, Text time, Text ratio, Text wrong) {
  return rig.nccl ? fmt::format(" {:>9} {:>6} {:>6}", time, ratio, wrong) : "";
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

std::string nccl_columns(const Rig& rig, const std::optional<NcclMeasurement>& measured) {
  if (!measured) return nccl_columns(rig, "N/A", "N/A", "N/A");
  return nccl_columns(rig, figure(measured->time_us), figure(measured->time_ratio),
                      wrong_text(measured->wrong));
}

std::string verdict_text(const std::optional<std::uint64_t>& wrong) {
  return wrong_text(wrong) + (!wrong ? "" : *wrong == 0 ? " OK" : " FAILED");
}

std::string gpu_lines(const GpuSetup& setup) {
  std::string text;
  for (int rank = 0; const auto& [host, gpu] : setup.seats) {
    text += fmt::format("# Rank {} on {} has GPU {} of {}, driver for CUDA {}: {}\n", rank++, host,
                        gpu.index, gpu.visible, gpu.driver, gpu.name);
  }
  if (setup.sharing == GpuSetup::Sharing::threads) {
    text += "# Ranks share a GPU as threads, so their kernels run side by side\n";
  } else if (setup.sharing == GpuSetup::Sharing::processes) {
    text +=
        "# Ranks share a GPU as processes, which it time-slices unless MPS runs: these times say "
        "little; see -t\n";
  }
  if (setup.nccl_name.empty()) return text + "# Not beside NCCL: " + setup.why_no_nccl + '\n';
  return text + fmt::format("# Beside {}, {}; ratio is ringfold's time over its time\n",
                            setup.nccl_name, setup.nccl_path);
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
  if (sweep.on_gpu) text += "buffers on the GPU, ";
  if (sweep.graph_replays) text += fmt::format("graph replays {}, ", *sweep.graph_replays);
  return text + (sweep.checks > 0 ? "every element checked" : "not checked");
}

void add_point(Chart& chart, const std::string& name, Point point) {
  auto series = std::find_if(chart.series.begin(), chart.series.end(),
                             [&](const Series& other) { return other.name == name; });
  if (series == chart.series.end()) series = chart.series.insert(series, {name});
  series->points.push_back(point);
}

}  // namespace

std::string table_header(const Sweep& sweep, const Rig& rig, int ranks,
                         std::string_view transport) {
  const std::string title = fmt::format(
      "# ringfold {}: {} on {}, transport {}, {} to {}, {}\n", version(), sweep.collective.name,
      ranks_text(ranks), transport, format_size(static_cast<double>(sweep.sizes.front())),
      format_size(static_cast<double>(sweep.sizes.back())), conditions_text(sweep));
  const std::string timing = timing_columns("time", "algbw", "busbw", "#wrong");
  const std::string timing_units = timing_columns("(us)", "(GB/s)", "(GB/s)", "");
  const std::string nccl = nccl_columns(rig, "time", "ratio", "#wrong");
  const std::string nccl_units = nccl_columns(rig, "(us)", "", "");
  const std::string names = call_columns("size", "count", "type", "redop", "root") + timing +
                            timing + traffic_columns("algorithm", "sent", "bound") +
                            mode_columns(sweep, "mode", "ratio");
  std::string units = call_columns("(B)", "(elements)", "", "", "") + timing_units + timing_units +
                      traffic_columns("", "(B)", "(B)");
  std::string groups = fmt::format("{}{:^{}}{:>20}", call_columns("", "", "", "", ""),
                                   "out-of-place", timing.size(), "in-place");
  if (rig.nccl) {
    const Text who = rig.nccl->is_own_adapter() ? "adapter" : "NCCL";
    groups =
        fmt::format("{:<{}}{:>{}}{:>{}}", groups, names.size(), fmt::format("{} out-of-place", who),
                    nccl.size(), fmt::format("{} in-place", who), nccl.size());
    units = fmt::format("{:<{}}{}{}", units, names.size(), nccl_units, nccl_units);
  }
  return fmt::format("{}{}#\n#{}\n#{}{}{}\n#{}\n", title, rig.gpus ? gpu_lines(*rig.gpus) : "",
                     groups, names, nccl, nccl, units);
}

std::string table_row(const Sweep& sweep, const Rig& rig, const Row& row) {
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
         mode_columns(sweep, mode_name(row), figure(headline.time_ratio.value_or(1))) +
         nccl_columns(rig, row.out_of_place.nccl) +
         nccl_columns(rig, row.in_place ? row.in_place->nccl : std::nullopt) + '\n';
}

std::string table_footer(const SweepResult& result) {
  std::string text = fmt::format("# Out of bounds values : {}\n# Avg bus bandwidth    : {:.4g}\n",
                                 verdict_text(result.wrong()), result.average_busbw_gbs());
  if (const auto wrong = result.nccl_wrong())
    text +=
        fmt::format("# Wrong values from {} : {}\n", result.gpus->nccl_name, verdict_text(wrong));
  return text + "#\n";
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
    std::string detail;
    if (many_payloads) detail += ", " + payload_text(row.payload);
    if (many_roots) detail += fmt::format(", root {}", row.root);
    const auto bytes = static_cast<double>(row.bytes);
    const Measurement& headline = row.headline();
    const double bandwidth = bus ? headline.busbw_gbs : headline.algbw_gbs;
    const std::string name =
        row.requested_algorithm + detail + (many_modes ? fmt::format(", {}", mode_name(row)) : "");
    add_point(charts[0], name, {bytes, bandwidth});
    add_point(charts[1], name, {bytes, headline.time_us});
    if (!headline.nccl || !result.is_first_of_size(row)) continue;
    const std::string rival = result.gpus->nccl_name + detail;
    add_point(charts[0], rival, {bytes, bandwidth * headline.nccl->time_ratio});
    add_point(charts[1], rival, {bytes, headline.nccl->time_us});
  }
  return render_svg(fmt::format("{}{} on {}{}, transport {}{}", result.collective,
                                first.in_place ? " in place" : "", ranks_text(result.ranks),
                                result.gpus ? ", " + result.gpus->seats.front().gpu.name : "",
                                first.headline().transport,
                                many_payloads ? "" : ", " + payload_text(first.payload)),
                    charts);
}

}  // namespace ringfold::cli
