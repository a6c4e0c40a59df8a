// Every setting is parsed here, from Options or else from its RINGFOLD_* variable.
#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "base/log.hpp"
#include "base/modules.hpp"
#include "ringfold/info.hpp"
#include "ringfold/startup.hpp"

namespace ringfold::detail {

struct KernelSet;

inline constexpr std::string_view kAuto = "auto";

enum class SingleCopy { automatic, on, off };

// Names are in their listed spelling, whichever way they were typed.
struct Settings {
  // The only ones allowed, in the order to try them; empty for auto.
  std::vector<std::string> transports;
  std::string_view algorithm;
  bool reproducible = false;
  std::chrono::milliseconds timeout{};
  std::chrono::milliseconds link_timeout{};
  // Both are empty if there is none.
  std::string token;
  std::string trace;
  std::string interface_name;
  std::string host_id;
  SingleCopy single_copy = SingleCopy::automatic;
  const KernelSet* kernels = nullptr;
  ModulePath module_path;
  LogLevel log_level = LogLevel::warn;
  std::function<bool()> interrupted;
  std::function<void()> keep_moving;

  bool forces(std::string_view transport) const;
};

// Throws, listing the valid values, on a bad one.
Settings read_settings(const Options& options);

std::vector<SettingInfo> describe_settings();

// Logs each RINGFOLD_* variable that is not a setting, with the nearest that is.
void warn_of_unknown_settings(const Settings& settings);

// Ignores letter case, '-' and '_'.
bool same_name(std::string_view typed, std::string_view name);

// "auto", then each algorithm's name.
std::vector<std::string_view> algorithm_names();

// "a, b or c".
std::string list_of(const std::vector<std::string_view>& names);

}  // namespace ringfold::detail
