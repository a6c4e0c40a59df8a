// Runs one job through reduce_copy() and through the CPU's kernels, and compares all memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <random>
#include <vector>

#include "cuda/runtime/runtime.hpp"
#include "ringfold/types.hpp"

namespace ringfold::test {

struct Trial {
  DataType type = DataType::float32;
  Op op = Op::sum;
  bool only_copies = false;
  std::size_t bytes = 0;
  // How far each buffer lies past a multiple of 16. The first `sources` of them are the sources.
  std::vector<std::size_t> offsets;
  std::uint32_t sources = 2;
  // Indices of buffers.
  std::vector<std::size_t> destinations;
  std::uint32_t divisor = 1;
  std::int32_t scaled_source = -1;
  double factor = 1;
  unsigned blocks = 1;
  unsigned threads = 4;
  // Gives a source its contents. The default mixes ordinary and extreme values.
  std::function<void(std::size_t source, std::byte* data)> fill;
};

class Trials {
 public:
  explicit Trials(std::uint64_t seed) : random_(seed) {}

  std::size_t below(std::size_t bound) { return random_() % bound; }

  // Random in every other respect: alignment, destinations, divisor, factor and block size.
  Trial make(DataType type, Op op, std::uint32_t sources, std::size_t count);

  // The buffers lie in one allocation, with guard bytes between them.
  void run(const Trial& trial);
  // Each buffer ends where its own allocation does, so that a sanitizer sees a read beyond it.
  void run_apart(const Trial& trial);

 private:
  void fill_source(const Trial& trial, std::size_t source, std::byte* data);

  std::mt19937_64 random_;
  detail::device::DeviceMemory arena_;
  std::size_t arena_bytes_ = 0;
  detail::device::DeviceMemory pointers_;
};

// These wait for the device, and throw if it fails.
void copy_bytes(void* to, const void* from, std::size_t bytes);
// `pointers` is device memory for the job's two arrays, allocated here if it is null.
void run_on_device(const Trial& trial, const std::vector<std::byte*>& buffers,
                   detail::device::DeviceMemory& pointers);

}  // namespace ringfold::test
