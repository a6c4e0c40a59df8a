#include "engine/settings/settings.hpp"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <sstream>
#include <utility>

#include "algorithms/algorithm.hpp"
#include "base/errors.hpp"
#include "engine/settings/transport_kinds.hpp"
#include "reduce/reduce.hpp"

namespace ringfold::detail {
namespace {

using std::chrono::milliseconds;

char lower(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlank = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlank), text.size()));
  return text.substr(0, text.find_last_not_of(kBlank) + 1);
}

// A setting's text, and what the user calls the place that it came from.
struct Value {
  std::string_view origin;
  std::string text;

  [[noreturn]] void refuse(std::string_view valid) const {
    fail(ErrorCode::invalid_setting, "{} is \"{}\", which is not valid: use {}", origin, text,
         valid);
  }

  std::size_t index_in(const std::vector<std::string_view>& names) const {
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (same_name(text, names[i])) return i;
    }
    refuse(list_of(names));
  }

  std::string_view one_of(const std::vector<std::string_view>& names) const {
    return names[index_in(names)];
  }

  bool flag() const {
    return index_in({"0", "1", "off", "on", "false", "true", "no", "yes"}) % 2 == 1;
  }

  milliseconds duration() const {
    if (same_name(text, "never")) return kNoTimeout;
    static constexpr std::pair<std::string_view, double> kUnits[] = {
        {"ms", 1}, {"", 1e3}, {"s", 1e3}, {"m", 60e3}, {"min", 60e3}, {"h", 3600e3}};
    double amount = 0;
    const char* end = text.data() + text.size();
    const auto parsed = std::from_chars(text.data(), end, amount);
    for (const auto& [unit, scale] : kUnits) {
      if (parsed.ec == std::errc() && amount > 0 && same_name(trimmed({parsed.ptr, end}), unit)) {
        const double count = std::ceil(amount * scale);
        return count < 1e15 ? milliseconds(static_cast<std::int64_t>(count)) : kNoTimeout;
      }
    }
    refuse("a positive time such as 30 (seconds), 500ms, 10min or 1h, or never");
  }
};

std::vector<std::string> transports_from(const Value& value, const ModulePath& path) {
  if (same_name(value.text, kAuto)) return {};
  std::vector<std::string_view> names{kAuto};
  names.insert(names.end(), std::begin(kHostTransports), std::end(kHostTransports));
  names.push_back(kDeviceTransport);
  const std::vector<std::string> added = added_transports(path);
  names.insert(names.end(), added.begin(), added.end());

  std::vector<std::string> chosen;
  std::istringstream list(value.text);
  for (std::string item; std::getline(list, item, ',');) {
    const auto name = std::find_if(names.begin() + 1, names.end(), [&](std::string_view known) {
      return same_name(trimmed(item), known);
    });
    if (name == names.end()) value.refuse(list_of(names) + ", or a list such as shm,ucx");
    if (std::ranges::count(chosen, *name) == 0) chosen.emplace_back(*name);
  }
  return chosen;
}

struct Definition {
  const char* variable;
  std::string_view fallback;
  std::string_view description;
  // The field of Options that overrides the variable, and its value as text; empty if not set.
  std::string_view option;
  std::string (*from_options)(const Options&);
  void (*apply)(Settings&, const Value&);
  bool is_secret = false;
};

const Definition kDefinitions[] = {
    // It comes first because it decides which transports there are.
    {"RINGFOLD_MODULE_PATH", kAuto, "folders, between colons, that are searched first for modules",
     "", nullptr,
     [](Settings& settings, const Value& value) {
       std::istringstream folders(same_name(value.text, kAuto) ? "" : value.text);
       for (std::string folder; std::getline(folders, folder, ':');) {
         if (!folder.empty()) settings.module_path.push_back(folder);
       }
     }},
    {"RINGFOLD_TRANSPORT", kAuto, "how bytes move between ranks", "the transport option",
     [](const Options& options) { return options.transport; },
     [](Settings& settings, const Value& value) {
       settings.transports = transports_from(value, settings.module_path);
     }},
    {"RINGFOLD_ALGORITHM", kAuto, "the algorithm; auto chooses by size and layout",
     "the algorithm option", [](const Options& options) { return options.algorithm; },
     [](Settings& settings, const Value& value) {
       settings.algorithm = value.one_of(algorithm_names());
     }},
    {"RINGFOLD_REPRODUCIBLE", "0", "1 makes the bits of a result depend only on the ranks' values",
     "the reproducible option",
     [](const Options& options) {
       return options.reproducible ? fmt::format("{}", *options.reproducible) : "";
     },
     [](Settings& settings, const Value& value) { settings.reproducible = value.flag(); }},
    {"RINGFOLD_TIMEOUT", "10min", "how long start-up or a call may go without progress",
     "the timeout option",
     [](const Options& options) {
       return options.timeout ? fmt::format("{}ms", options.timeout->count()) : "";
     },
     [](Settings& settings, const Value& value) { settings.timeout = value.duration(); }},
    {"RINGFOLD_LINK_TIMEOUT", "15s", "how long another host may answer nothing before it is gone",
     "the link_timeout option",
     [](const Options& options) {
       return options.link_timeout ? fmt::format("{}ms", options.link_timeout->count()) : "";
     },
     [](Settings& settings, const Value& value) { settings.link_timeout = value.duration(); }},
    {"RINGFOLD_TOKEN", "", "a secret that admits a rank to the job", "the token option",
     [](const Options& options) { return options.token; },
     [](Settings& settings, const Value& value) { settings.token = value.text; }, true},
    {"RINGFOLD_TRACE", "off", "a file or folder for a timeline of each rank's calls",
     "the trace option", [](const Options& options) { return options.trace; },
     [](Settings& settings, const Value& value) {
       settings.trace = same_name(value.text, "off") || value.text == "0" ? "" : value.text;
     }},
    {"RINGFOLD_IFNAME", kAuto, "the network interface, or this host's address on it",
     "the interface_name option", [](const Options& options) { return options.interface_name; },
     [](Settings& settings, const Value& value) {
       settings.interface_name = same_name(value.text, kAuto) ? "" : value.text;
     }},
    {"RINGFOLD_HOST_ID", kAuto, "ranks with different values count as being on different hosts",
     "the host_id option", [](const Options& options) { return options.host_id; },
     [](Settings& settings, const Value& value) {
       if (value.text.size() > 255) value.refuse("at most 255 characters");
       settings.host_id = same_name(value.text, kAuto) ? "" : value.text;
     }},
    {"RINGFOLD_SINGLE_COPY", kAuto,
     "read large blocks straight from a local peer; auto does while it measures faster",
     "the single_copy option", [](const Options& options) { return options.single_copy; },
     [](Settings& settings, const Value& value) {
       const std::size_t index =
           value.index_in({kAuto, "on", "off", "1", "0", "true", "false", "yes", "no"});
       settings.single_copy = index == 0       ? SingleCopy::automatic
                              : index % 2 == 1 ? SingleCopy::on
                                               : SingleCopy::off;
     }},
    {"RINGFOLD_ISA", kAuto, "the instruction set of the reduction kernels", "", nullptr,
     [](Settings& settings, const Value& value) {
       std::vector<std::string_view> names{kAuto};
       for (const KernelSet& set : kernel_sets()) names.push_back(set.name);
       settings.kernels = &kernel_sets()[std::max<std::size_t>(value.index_in(names), 1) - 1];
     }},
    {"RINGFOLD_LOG", "warn", "what goes to stderr: off, warn, info or debug", "", nullptr,
     [](Settings& settings, const Value& value) {
       settings.log_level = static_cast<LogLevel>(value.index_in({"off", "warn", "info", "debug"}));
     }},
    // The Python package reads it, before this library is loaded.
    {"RINGFOLD_REPLACE", "none", "PyTorch backends, such as gloo,nccl, that ringfold stands in for",
     "", nullptr, [](Settings&, const Value&) {}},
};

std::string_view from_environment(const Definition& definition) {
  const char* text = std::getenv(definition.variable);
  return trimmed(text != nullptr ? text : "");
}

Value value_of(const Definition& definition, const Options& options) {
  const std::string given = definition.from_options ? definition.from_options(options) : "";
  if (!trimmed(given).empty()) return {definition.option, std::string(trimmed(given))};
  const std::string_view text = from_environment(definition);
  return {definition.variable, std::string(text.empty() ? definition.fallback : text)};
}

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (lower(letter) == lower(to[i - 1]) ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

bool Settings::forces(std::string_view transport) const {
  return std::ranges::count(transports, transport) != 0;
}

Settings read_settings(const Options& options) {
  Settings settings;
  for (const Definition& definition : kDefinitions) {
    definition.apply(settings, value_of(definition, options));
  }
  settings.interrupted = options.interrupted;
  settings.keep_moving = options.keep_moving;
  return settings;
}

std::vector<SettingInfo> describe_settings() {
  std::vector<SettingInfo> all;
  for (const Definition& definition : kDefinitions) {
    const bool is_default = from_environment(definition).empty();
    all.push_back({definition.variable,
                   definition.is_secret && !is_default ? "(hidden)" : value_of(definition, {}).text,
                   is_default, std::string(definition.description)});
  }
  return all;
}

void warn_of_unknown_settings(const Settings& settings) {
  const Log log(settings.log_level, -1);
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view assignment = *entry;
    const std::string_view name = assignment.substr(0, assignment.find('='));
    if (!name.starts_with("RINGFOLD_")) continue;
    const Definition* nearest = std::min_element(
        std::begin(kDefinitions), std::end(kDefinitions), [&](const auto& a, const auto& b) {
          return edit_distance(name, a.variable) < edit_distance(name, b.variable);
        });
    if (name == nearest->variable) continue;
    log(LogLevel::warn, "{} is not a setting and has no effect; the nearest is {}", name,
        nearest->variable);
  }
}

bool same_name(std::string_view typed, std::string_view name) {
  const auto skip_separators = [](std::string_view& text) {
    while (text.starts_with('-') || text.starts_with('_')) text.remove_prefix(1);
  };
  while (!typed.empty() && !name.empty() && lower(typed[0]) == lower(name[0])) {
    typed.remove_prefix(1);
    name.remove_prefix(1);
    skip_separators(typed);
    skip_separators(name);
  }
  return typed.empty() && name.empty();
}

std::vector<std::string_view> algorithm_names() {
  std::vector<std::string_view> names{kAuto};
  for (const Algorithm* algorithm : algorithms()) names.push_back(algorithm->name);
  return names;
}

std::string list_of(const std::vector<std::string_view>& names) {
  std::string list;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (i > 0) list += i + 1 == names.size() ? " or " : ", ";
    list += names[i];
  }
  return list;
}

}  // namespace ringfold::detail
