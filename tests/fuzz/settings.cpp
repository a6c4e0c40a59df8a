// An input has a line for each variable, in the order of the settings, and then for each option.
#include "engine/settings/settings.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "frame.hpp"
#include "ringfold/error.hpp"

namespace ringfold::fuzz {
namespace {

constexpr std::string Options::*kTexts[] = {
    &Options::transport, &Options::algorithm, &Options::interface_name, &Options::single_copy,
    &Options::host_id,   &Options::token,     &Options::trace};

const std::vector<SettingInfo>& variables() {
  static const std::vector<SettingInfo> all = detail::describe_settings();
  return all;
}

std::string take_line(std::string_view& input) {
  const std::size_t length = std::min(input.find('\n'), input.size());
  std::string line(input.substr(0, length));
  input.remove_prefix(std::min(length + 1, input.size()));
  return line;
}

std::optional<std::chrono::milliseconds> time_of(const std::string& line) {
  if (line.empty()) return std::nullopt;
  return std::chrono::milliseconds(std::strtoll(line.c_str(), nullptr, 10));
}

// setenv() would keep every value for ever.
class Environment {
 public:
  explicit Environment(std::vector<std::string> entries) : entries_(std::move(entries)) {
    for (std::string& entry : entries_) pointers_.push_back(entry.data());
    pointers_.push_back(nullptr);
    before_ = std::exchange(environ, pointers_.data());
  }
  Environment(const Environment&) = delete;
  Environment& operator=(const Environment&) = delete;
  ~Environment() { environ = before_; }

 private:
  std::vector<std::string> entries_;
  std::vector<char*> pointers_;
  char** before_;
};

}  // namespace

std::vector<std::string> seeds() {
  std::string defaults;
  for (const SettingInfo& variable : variables()) defaults += variable.value + '\n';
  const std::string options =
      "shm, TCP\nTwo-Shot\nlo\noff\nhost\nsecret\ntrace\n1500\n20\n1\nTIMEOT";
  return {defaults, defaults + options, std::string(variables().size(), '\n') + options};
}

bool try_input(std::string_view input) {
  std::vector<std::string> entries;
  for (const SettingInfo& variable : variables()) {
    std::string value = take_line(input);
    // Its folders are listed, and must stay below the working one.
    if (variable.name == "RINGFOLD_MODULE_PATH") {
      std::erase_if(value, [](char letter) { return letter == '/' || letter == '.'; });
    }
    entries.push_back(variable.name + '=' + value);
  }
  Options options;
  for (const auto text : kTexts) options.*text = take_line(input);
  options.timeout = time_of(take_line(input));
  options.link_timeout = time_of(take_line(input));
  if (const std::string flag = take_line(input); !flag.empty()) options.reproducible = flag == "1";
  const Environment environment(std::move(entries));

  detail::describe_settings();
  try {
    detail::Settings settings = detail::read_settings(options);
    expect(settings.timeout.count() > 0 && settings.link_timeout.count() > 0, "times are positive");
    expect(settings.kernels != nullptr && !settings.algorithm.empty(), "every choice is made");
    settings.log_level = detail::LogLevel::off;
    const Environment misspelt({"RINGFOLD_" + take_line(input)});
    detail::warn_of_unknown_settings(settings);
    return true;
  } catch (const Error& error) {
    expect(error.code() == ErrorCode::invalid_setting, "a bad value is an invalid setting");
    return false;
  }
}

}  // namespace ringfold::fuzz
