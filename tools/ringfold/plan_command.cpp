#include <fmt/core.h>

#include "command.hpp"
#include "failure.hpp"
#include "json.hpp"
#include "output_file.hpp"
#include "parse.hpp"
#include "plan_prediction.hpp"
#include "plan_units.hpp"

namespace ringfold::cli {
namespace {

using detail::Collective;

constexpr int kMostRanks = 16384;
constexpr std::uint64_t kMostBytes = std::uint64_t{1} << 60;

detail::Placement placement_of(const Arguments& arguments) {
  const int hosts = arguments.integer("--hosts", 1, kMostRanks).value_or(1);
  const int each = arguments.integer("--ranks-per-host", 1, kMostRanks).value_or(1);
  if (!arguments.has("--hosts") && !arguments.has("--ranks-per-host"))
    throw usage_error("describe the cluster with --hosts, --ranks-per-host or both");
  if (hosts * each > kMostRanks) {
    throw usage_error(fmt::format("--hosts {} with --ranks-per-host {} is {} ranks; the most is {}",
                                  hosts, each, hosts * each, kMostRanks));
  }
  return {.ranks = hosts * each, .hosts = hosts, .ranks_per_host = each};
}

detail::Machine machine_of(const Arguments& arguments, const detail::Placement& placement) {
  detail::Machine machine = detail::typical_machine(placement.hosts, true);
  const auto read_speed = [&](const std::string& flag, double& per_byte) {
    if (const auto text = arguments.text(flag)) per_byte = 1 / parse_speed(flag, *text);
  };
  const auto read_time = [&](const std::string& flag, double& seconds) {
    if (const auto text = arguments.text(flag)) seconds = parse_duration(flag, *text);
  };
  read_speed("--network-speed", machine.network.per_byte);
  read_time("--network-latency", machine.network.latency);
  read_speed("--local-speed", machine.local.per_byte);
  read_time("--local-latency", machine.local.latency);
  read_speed("--reduce-speed", machine.per_reduced_byte);
  return machine;
}

Collective collective_of(const Arguments& arguments) {
  const auto text = arguments.text("--collective");
  if (!text) return Collective::all_reduce;
  std::vector<std::string> names;
  for (const Collective one : detail::kCollectives) names.emplace_back(to_string(one));
  return detail::kCollectives[parse_choice("--collective", *text, names)];
}

DataType type_of(const Arguments& arguments) {
  const auto text = arguments.text("--datatype");
  if (!text) return arguments.has("--parameters") ? DataType::float16 : DataType::float32;
  const std::vector<DataType> types = parse_types("--datatype", *text);
  if (types.size() != 1) throw usage_error(fmt::format("--datatype: '{}' is not one type", *text));
  return types.front();
}

void read_payload(const Arguments& arguments, Scenario& scenario) {
  const std::size_t each = size_of(scenario.type);
  const auto bytes = arguments.size("--bytes");
  const auto parameters = arguments.text("--parameters");
  if (scenario.collective == Collective::barrier) {
    if (bytes || parameters) throw usage_error("a barrier takes neither --bytes nor --parameters");
  } else if (bytes.has_value() == parameters.has_value()) {
    throw usage_error("give the payload with either --bytes or --parameters");
  }
  if (bytes) {
    if (*bytes > kMostBytes) throw usage_error("--bytes: the most is 1EiB");
    scenario.bytes = *bytes - *bytes % each;
  }
  if (parameters) {
    scenario.parameters = parse_count("--parameters", *parameters);
    scenario.bytes = *scenario.parameters * each;
    // Adam's two moments. Beside narrow weights they are float32, and so is a copy of the weights.
    const int adam = each < 4 ? 12 : 2 * static_cast<int>(each);
    scenario.optimizer_bytes_each = arguments.integer("--optimizer-bytes", 0, 1024).value_or(adam);
  } else if (arguments.has("--optimizer-bytes")) {
    throw usage_error("--optimizer-bytes needs --parameters");
  }
}

Scenario scenario_of(const Arguments& arguments) {
  const detail::Placement placement = placement_of(arguments);
  Scenario scenario{.placement = placement,
                    .machine = machine_of(arguments, placement),
                    .collective = collective_of(arguments),
                    .type = type_of(arguments)};
  read_payload(arguments, scenario);
  if (const auto text = arguments.text("--compute-time")) {
    scenario.compute_seconds = parse_duration("--compute-time", *text);
    if (*scenario.compute_seconds == 0) throw usage_error("--compute-time: it must be above 0");
  }
  return scenario;
}

std::string bytes_text(double bytes) { return format_decimal(bytes, "B"); }

std::string link_text(const detail::LinkCosts& link) {
  return fmt::format("{} ({}), latency {}, {} of processor time a message",
                     format_decimal(1 / link.per_byte, "B/s"),
                     format_decimal(8 / link.per_byte, "bit/s"), format_duration(link.latency),
                     format_duration(link.per_message));
}

void print_scenario(const Scenario& scenario) {
  const auto line = [](std::string_view name, const std::string& text) {
    print(fmt::format("  {:<11}{}\n", name, text));
  };
  const auto& [ranks, hosts, ranks_per_host, fewest_per_host] = scenario.placement;
  print("This is a prediction from a model, not a measurement.\n\n");
  line("Call",
       fmt::format("{} of {} of {}", to_string(scenario.collective),
                   bytes_text(static_cast<double>(scenario.bytes)), to_string(scenario.type)));
  line("Ranks", fmt::format("{}: {} a host on {}", ranks, ranks_per_host, hosts));
  if (hosts > 1) line("Network", link_text(scenario.machine.network));
  if (ranks_per_host > 1) line("Local", link_text(scenario.machine.local));
  if (reduces(scenario.collective))
    line("Reduction", format_decimal(1 / scenario.machine.per_reduced_byte, "B/s"));
  if (scenario.compute_seconds)
    line("Compute", format_duration(*scenario.compute_seconds) + " a step");
}

void print_algorithms(const Prediction& prediction) {
  const auto line = [](std::string_view name, std::string_view time, std::string_view rank,
                       std::string_view host, std::string_view rest) {
    print(fmt::format("{:<21}{:>10}{:>14}{:>14}{}\n", name, time, rank, host, rest));
  };
  print("\n");
  line("  algorithm", "time", "bytes a rank", "bytes a host",
       prediction.scenario.compute_seconds ? "  efficiency  with overlap" : "");
  for (const Prediction::Row& row : prediction.rows) {
    line(fmt::format("{} {}", row.chosen ? '*' : ' ', row.algorithm), format_duration(row.seconds),
         bytes_text(row.sent_bytes), bytes_text(row.host_bytes),
         row.efficiency ? fmt::format("{:>11.1f}%{:>13.1f}%", 100 * row.efficiency->serial,
                                      100 * row.efficiency->overlapped)
                        : "");
  }
  line("  lower bound", "", bytes_text(prediction.bound_bytes),
       bytes_text(prediction.host_bound_bytes), "");
  print("\n* is what auto would choose with these figures.\n");
}

void print_memory(const Prediction& prediction) {
  if (prediction.memory_bytes.empty()) return;
  static constexpr std::string_view kStages[] = {"data parallel", "ZeRO 1: optimizer state cut",
                                                 "ZeRO 2: gradients too", "ZeRO 3: weights too"};
  print(fmt::format("\nModel state a rank, at {0} + {0} + {1} bytes a parameter\n",
                    size_of(prediction.scenario.type), prediction.scenario.optimizer_bytes_each));
  for (std::size_t stage = 0; stage < std::size(kStages); ++stage)
    print(
        fmt::format("  {:<29}{:>9}\n", kStages[stage], bytes_text(prediction.memory_bytes[stage])));
}

int run(const Arguments& arguments) {
  const Scenario scenario = scenario_of(arguments);
  std::optional<OutputFile> json;
  if (const auto path = arguments.text("--json")) json.emplace("--json", *path);

  const Prediction prediction = predict(scenario);
  print_scenario(scenario);
  print_algorithms(prediction);
  print_memory(prediction);
  if (json) json->write(to_json(prediction));
  return 0;
}

}  // namespace

Command plan_command() {
  return {
      .name = "plan",
      .summary = "Predict time, traffic and memory on a cluster that you describe",
      .example = "ringfold plan --hosts 64 --network-speed 200Gbit/s --parameters 7B",
      .flags = {{"--hosts", "N", "Hosts [1]"},
                {"--ranks-per-host", "N", "Ranks on each; at most 16384 in all [1]"},
                {"--network-speed", "SPEED",
                 "A host's link, each way: 200Gbit/s, 100mbit, 25GB/s [10Gbit/s]"},
                {"--network-latency", "TIME", "From one host to another [25us]"},
                {"--local-speed", "SPEED", "What a rank can send within its host [33.3GB/s]"},
                {"--local-latency", "TIME", "From one rank of a host to another [300ns]"},
                {"--reduce-speed", "SPEED", "Input that a rank can reduce [66.7GB/s]"},
                {"--collective", "NAME", "The call [all_reduce]"},
                {"--bytes", "SIZE", "The whole buffer, such as 25MiB"},
                {"--parameters", "COUNT", "Or a model's gradients: 7B, 7e9, 125M. Adds its memory"},
                {"-d,--datatype", "TYPE", "Of the elements [float16 for a model, else float32]"},
                {"--optimizer-bytes", "N", "Optimizer state a parameter [Adam's]"},
                {"--compute-time", "TIME",
                 "Of one step, such as 800ms. Adds the scaling efficiency"},
                {"--json", "FILE", "Also write it as JSON"}},
      .run = run,
  };
}

}  // namespace ringfold::cli
