// Shorthands for raising ringfold::Error, kept out of line so that hot paths stay small.
#pragma once

#include <fmt/core.h>

#include <string_view>

#include "ringfold/error.hpp"

namespace ringfold::detail {

[[noreturn]] void fail_formatted(ErrorCode code, int culprit, fmt::string_view format,
                                 fmt::format_args args);

template <typename... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorCode code, fmt::format_string<Args...> format,
                                                 Args&&... args) {
  fail_formatted(code, Error::kNoRank, format, fmt::make_format_args(args...));
}

// The message follows "rank N ".
template <typename... Args>
[[noreturn, gnu::cold, gnu::noinline]] void blame(ErrorCode code, int culprit,
                                                  fmt::format_string<Args...> format,
                                                  Args&&... args) {
  fail_formatted(code, culprit, format, fmt::make_format_args(args...));
}

// Throws "<action> failed: <what errno says>".
[[noreturn]] void fail_system(std::string_view action);

// What the system calls this error number.
std::string describe_errno(int number);

// The exception being handled, whatever its type, as an Error.
Error current_error();

}  // namespace ringfold::detail
