// Trials whose buffers are on the device.
#pragma once

#include <deque>

#include "tests/collectives/trial.hpp"
#include "tests/cuda/collectives/gpu.hpp"

namespace ringfold::test {

// As random_spec(), with no buffer of more than `most_bytes`.
Spec bounded_spec(const Form& form, int ranks, std::size_t most_bytes, Random& random);

// An all-reduce of int32.
Spec sum_spec(std::size_t count, const std::string& algorithm = "auto", std::uint64_t salt = 0);

// It lies in the mirror at first: upload, call, drain, download and check.
class DeviceTrial {
 public:
  DeviceTrial(Gpu& gpu, const Communicator& group, const Spec& spec, const Placing& placing = {});

  CallReport call(const CallOptions& options);
  void check();

 private:
  std::string algorithm_;
  Trial trial_;
  Array arrays_[2];
};

// Calls that are enqueued back to back, as many as the memory holds, and checked afterwards.
class Batch {
 public:
  explicit Batch(Gpu& gpu) : Batch(gpu, gpu.world) {}
  Batch(Gpu& gpu, Communicator group) : gpu_(gpu), group_(std::move(group)) {}

  // May first run the earlier ones.
  void add(const Spec& spec, const Placing& placing = {});
  // Leaves the batch empty, and clears the Gpu's memory.
  void run();

 private:
  Gpu& gpu_;
  Communicator group_;
  std::deque<DeviceTrial> trials_;
};

// A batch of one.
void check_call(Gpu& gpu, const Spec& spec, const Placing& placing = {});

}  // namespace ringfold::test
