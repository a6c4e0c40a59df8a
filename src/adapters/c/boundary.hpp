// What every function of the C ABI needs: handles, statuses and versioned structs.
#pragma once

#include <algorithm>
#include <cstring>

#include "adapters/c/handle_table.hpp"
#include "ringfold/ringfold.h"
#include "ringfold/ringfold.hpp"

namespace ringfold::detail {

struct Handles {
  HandleTable<ringfold_context, Context> contexts{"context"};
  HandleTable<ringfold_comm, Communicator> comms{"communicator"};
  HandleTable<ringfold_request, Request> requests{"request"};
};

// Never destroyed: a program may exit with handles live, and with other threads inside calls.
inline Handles& handles() {
  static auto* const all = new Handles;
  return *all;
}

// Keeps the exception being handled for ringfold_last_error(), and returns its code.
ringfold_status report_current_error() noexcept;

template <typename Body>
ringfold_status guarded(Body body) noexcept {
  try {
    body();
    return RINGFOLD_OK;
  } catch (...) {
    return report_current_error();
  }
}

template <typename T>
T& non_null(T* pointer, std::string_view name) {
  if (pointer == nullptr) fail(ErrorCode::invalid_argument, "the argument `{}` is null", name);
  return *pointer;
}

// Throws unless `size` could be that of a struct whose first version had `first_size`.
void check_struct_size(std::size_t size, std::size_t first_size, std::string_view name);

// Fields that an older caller lacks read as zero. Those that a newer caller has must be zero.
template <typename Struct>
Struct read_struct(const Struct* given, std::size_t first_size, std::string_view name) {
  Struct known{};
  if (given == nullptr) return known;
  check_struct_size(given->struct_size, first_size, name);
  std::memcpy(&known, given, std::min(given->struct_size, sizeof known));
  const auto* bytes = reinterpret_cast<const char*>(given);
  for (std::size_t at = sizeof known; at < given->struct_size; ++at) {
    if (bytes[at] != 0) {
      fail(ErrorCode::unsupported, "{} sets a field that ringfold {} lacks", name, version());
    }
  }
  return known;
}

inline const char* or_empty(const char* text) { return text != nullptr ? text : ""; }

inline std::optional<std::chrono::milliseconds> timeout_from(std::int64_t milliseconds) {
  if (milliseconds == 0) return std::nullopt;
  return std::chrono::milliseconds(milliseconds);
}

}  // namespace ringfold::detail
