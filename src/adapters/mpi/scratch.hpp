#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>

namespace ringfold::detail::dropin {

// Memory for the length of one call. A little of it costs no allocation.
class Scratch {
 public:
  // Replaces what was there.
  std::byte* take(std::size_t bytes) {
    if (bytes <= sizeof small_) return small_;
    large_.reset(new std::byte[bytes]);
    return large_.get();
  }

  // The input, or a copy if it overlaps the output. MPI forbids that, but often lets it pass, and
  // since only this rank knows, the call cannot be left to MPI.
  const void* apart(const void* input, std::size_t input_bytes, const void* output,
                    std::size_t output_bytes) {
    const auto from = reinterpret_cast<std::uintptr_t>(input);
    const auto to = reinterpret_cast<std::uintptr_t>(output);
    if (from >= to + output_bytes || to >= from + input_bytes || input == nullptr) return input;
    return std::memcpy(take(input_bytes), input, input_bytes);
  }

 private:
  std::unique_ptr<std::byte[]> large_;
  alignas(std::max_align_t) std::byte small_[256];
};

}  // namespace ringfold::detail::dropin
