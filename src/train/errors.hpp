#pragma once

#include <fmt/core.h>

#include <new>
#include <stdexcept>

#include "ringfold/error.hpp"

namespace ringfold::train::detail {

template <typename... Args>
[[noreturn, gnu::cold]] void fail(ErrorCode code, fmt::format_string<Args...> format,
                                  Args&&... args) {
  throw Error(code, fmt::vformat(format, fmt::make_format_args(args...)));
}

template <typename... Args>
void require(bool holds, fmt::format_string<Args...> format, Args&&... args) {
  if (!holds) [[unlikely]] {
    throw Error(ErrorCode::invalid_argument, fmt::vformat(format, fmt::make_format_args(args...)));
  }
}

// Runs `work`, and turns a failed allocation into the library's own exception.
template <typename Work>
auto allocating(const Work& work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    throw Error(ErrorCode::out_of_memory, "out of memory");
  } catch (const std::length_error&) {
    throw Error(ErrorCode::out_of_memory, "out of memory");
  }
}

}  // namespace ringfold::train::detail
