#include "failure.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "ringfold/error.hpp"

namespace ringfold::cli {

Failure system_failure(std::string_view what, int status) {
  return Failure(fmt::format("{}: {}", what, std::strerror(errno)), status);
}

int exit_status(const std::exception& error) {
  if (const auto* failure = dynamic_cast<const Failure*>(&error)) return failure->status();
  const auto* refusal = dynamic_cast<const Error*>(&error);
  const bool bad_usage = refusal != nullptr && (refusal->code() == ErrorCode::invalid_argument ||
                                                refusal->code() == ErrorCode::invalid_setting);
  return bad_usage ? kExitUsage : kExitFailure;
}

void complain(std::string_view message) {
  std::fputs(fmt::format("ringfold: {}\n", message).c_str(), stderr);
}

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw system_failure("cannot write to standard output");
  }
}

}  // namespace ringfold::cli
