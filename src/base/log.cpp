#include "base/log.hpp"

#include <cstdio>

#include "base/system.hpp"

namespace ringfold::detail {

void Log::write(LogLevel level, fmt::string_view format, fmt::format_args args) const {
  const std::string line =
      fmt::format("ringfold{}: {}{}\n", rank_ < 0 ? "" : fmt::format("[{}]", rank_),
                  level == LogLevel::warn ? "warning: " : "", fmt::vformat(format, args));
  without_write_signals([&] { std::fwrite(line.data(), 1, line.size(), stderr); });
}

}  // namespace ringfold::detail
