// Lines on stderr, each written whole. Nothing here touches stdout.
#pragma once

#include <fmt/core.h>

#include <string_view>

namespace ringfold::detail {

enum class LogLevel { off, warn, info, debug };

class Log {
 public:
  Log() = default;
  // A negative rank is left out of the prefix.
  Log(LogLevel level, int rank) : level_(level), rank_(rank) {}

  LogLevel level() const { return level_; }

  template <typename... Args>
  void operator()(LogLevel level, fmt::format_string<Args...> format, Args&&... args) const {
    if (level <= level_) write(level, format, fmt::make_format_args(args...));
  }

 private:
  void write(LogLevel level, fmt::string_view format, fmt::format_args args) const;

  LogLevel level_ = LogLevel::warn;
  int rank_ = -1;
};

}  // namespace ringfold::detail
