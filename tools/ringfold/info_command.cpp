#include <fmt/core.h>

#include "command.hpp"
#include "failure.hpp"
#include "json.hpp"
#include "output_file.hpp"
#include "parse.hpp"
#include "ringfold/info.hpp"

namespace ringfold::cli {
namespace {

std::string feature_line(const FeatureInfo& feature) {
  return fmt::format("  {:<18} {:<12} {}\n", feature.name,
                     feature.available ? "available" : "unavailable", feature.detail);
}

void print_features(std::string_view title, const std::vector<FeatureInfo>& features) {
  print(fmt::format("\n{}\n", title));
  for (const FeatureInfo& feature : features) print(feature_line(feature));
}

void print_algorithms(const std::vector<AlgorithmInfo>& algorithms) {
  print("\nAlgorithms\n");
  for (const AlgorithmInfo& algorithm : algorithms) {
    print(fmt::format("{}      for {}\n", feature_line(algorithm),
                      join(algorithm.collectives, ", ")));
  }
}

int run(const Arguments& arguments) {
  std::optional<OutputFile> json;
  if (const auto path = arguments.text("--json")) json.emplace("--json", *path);

  Info found = info();
  for (FeatureInfo& module : module_info()) found.transports.push_back(std::move(module));
  print(fmt::format("ringfold {}\n\nInstruction set\n  {} (usable here: {})\n", version(),
                    found.instruction_set, join(found.instruction_sets, ", ")));
  print_features("Transports", found.transports);
  print_features("Features", found.features);
  print_algorithms(found.algorithms);
  print("\nSettings\n");
  for (const SettingInfo& setting : found.settings) {
    print(fmt::format("  {}={}{}\n      {}\n", setting.name, setting.value,
                      setting.is_default ? " (default)" : "", setting.description));
  }
  if (json) json->write(to_json(found));
  return 0;
}

}  // namespace

Command info_command() {
  return {
      .name = "info",
      .summary = "Show what this build can do here, and why anything is unavailable",
      .example = "ringfold info --json info.json",
      .flags = {{"--json", "FILE", "Also write it as JSON"}},
      .run = run,
  };
}

}  // namespace ringfold::cli
