#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <ctime>
#include <thread>

#include "fixture.hpp"

namespace ringfold::test {
namespace {

TEST_CASE("every thread of a grid larger than the device runs once") {
  const sim::ScopedMachine machine;
  int* values = device_ints(40 * 16);
  OK(launch(Kernel::store, {.to = values, .value = 7}, {40, 16}));
  CHECK(download(values, 40 * 16) == counting(7, 40 * 16));
}

TEST_CASE("one file compiled twice gives two kernels") {
  const sim::ScopedMachine machine;
  int* values = device_ints(2);
  OK(launch_variant<1>(values));
  OK(launch_variant<2>(values + 1));
  CHECK(download(values, 2) == counting(1, 2));
}

TEST_CASE("NVIDIA's 16-bit types round in a kernel") {
  const sim::ScopedMachine machine;
  int* sums = device_ints(2);
  OK(launch(Kernel::add_halves, {.to = sums, .value = 256}));
  CHECK(download(sums, 2) == std::vector{257, 256});
}

bool rotates(Bug bug) {
  int* values = device_ints(4 * 16);
  OK(launch(Kernel::rotate, {.to = values, .bug = bug}, {4, 16}));
  std::vector<int> expected = counting(0, 4 * 16);
  for (auto block = expected.begin(); block != expected.end(); block += 16) {
    std::rotate(block, block + 1, block + 16);
  }
  return download(values, 4 * 16) == expected;
}

TEST_CASE("a block shares memory across a barrier, and a missing one shows") {
  check_survives("", [] { EXPECT(rotates(Bug::none)); });
  check_dies(kThreadSanitizer ? "data race" : "expected rotates", "",
             [] { EXPECT(rotates(Bug::no_barrier)); });
}

TEST_CASE("barriers count the votes of the threads that have not returned") {
  const sim::ScopedMachine machine;
  int* result = device_ints(3);
  const auto vote = [&](int yes) {
    OK(launch(Kernel::vote, {.to = result, .value = yes}, {1, 16}));
    return download(result, 3);
  };
  CHECK(vote(0) == std::vector{0, 0, 0});
  CHECK(vote(5) == std::vector{5, 1, 0});
  CHECK(vote(15) == std::vector{15, 1, 1});
}

TEST_CASE("threads may not wait at different barriers") {
  check_dies("different barriers", "", [] {
    OK(launch(Kernel::diverge, {}, {1, 2}));
    OK(cudaDeviceSynchronize());
  });
}

TEST_CASE("the seed decides the order of blocks and of threads") {
  const Shape shape = GENERATE(Shape{16, 1}, Shape{1, 16});
  const auto order = [&](std::uint64_t seed) {
    const sim::ScopedMachine machine(sim::Machine{.multiprocessors = 1, .seed = seed});
    int* log = device_ints(16);
    OK(launch(Kernel::log_threads, {.to = log, .flag = zeroed_device_ints(1)}, shape));
    return download(log, 16);
  };
  CHECK(order(1) == order(1));
  CHECK(order(1) != order(2));
  CHECK(order(1) != counting(0, 16));
}

TEST_CASE("a launch that the device cannot take is refused") {
  const sim::ScopedMachine machine;
  CHECK(launch(Kernel::store, {}, {1, 17}) == cudaErrorInvalidConfiguration);
  CHECK(launch(Kernel::store, {}, {0, 1}) == cudaErrorInvalidConfiguration);
  CHECK(cudaLaunchKernel(load(Kernel::store), {1, 2}, 1, nullptr, 0, nullptr) ==
        cudaErrorInvalidConfiguration);
  CHECK(cudaLaunchKernel(&machine, 1, 1, nullptr, 0, nullptr) == cudaErrorInvalidDeviceFunction);
  cudaStream_t on_first_device = new_stream();
  OK(cudaSetDevice(1));
  CHECK(launch(Kernel::store, {}, {}, on_first_device) == cudaErrorInvalidResourceHandle);
}

TEST_CASE("the kernels of a device share its resident blocks") {
  const auto meet = [](int second_device) {
    int* count = zeroed_pinned_ints(1);
    for (const int device : {0, second_device}) {
      OK(cudaSetDevice(device));
      OK(launch(Kernel::meet, {.flag = count, .value = 6}, {3, 2}, new_stream()));
    }
    OK(cudaDeviceSynchronize());
  };
  check_survives("multiprocessors=3,blocks_per_multiprocessor=2", [&] { meet(0); });
  check_survives("multiprocessors=3", [&] { meet(1); });
  check_dies("cannot become resident", "multiprocessors=5,patience_ms=50", [&] { meet(0); });
}

TEST_CASE("a block that spins through barriers gives up its core") {
  const sim::ScopedMachine machine;
  const auto sleeps = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
  };
  int* flag = zeroed_pinned_ints(1);
  OK(launch(Kernel::await_together, {.flag = flag, .value = 1}, {1, 16}));
  const long enough = sleeps() + 500;
  const std::time_t deadline = std::time(nullptr) + 20;
  while (sleeps() < enough && std::time(nullptr) < deadline) std::this_thread::yield();
  CHECK(sleeps() >= enough);
  std::atomic_ref(*flag).store(1);
}

TEST_CASE("a kernel's first use waits for the device, unless loading is eager") {
  const auto launch_beside_spinner = [] {
    Gate gate;
    int* value = device_ints(1);
    gate.hold(new_stream());
    OK(launch(Kernel::store, {.to = value}, {}, new_stream()));
  };
  check_dies("lazy loading", "patience_ms=50", launch_beside_spinner);
  check_survives("", [&] {
    load(Kernel::store);
    launch_beside_spinner();
  });
  check_dies("lazy loading", "patience_ms=50", [&] {
    load(Kernel::store);
    OK(cudaSetDevice(1));
    launch_beside_spinner();
  });
  check_survives("", [&] {
    setenv("CUDA_MODULE_LOADING", "EAGER", 1);
    launch_beside_spinner();
  });
}

TEST_CASE("CUDA_LAUNCH_BLOCKING makes a launch wait for its kernel") {
  check_survives("", [] {
    setenv("CUDA_LAUNCH_BLOCKING", "1", 1);
    int* value = zeroed_pinned_ints(1);
    for (int i = 1; i <= 20; ++i) {
      OK(launch(Kernel::increment, {.to = value}));
      EXPECT(*value == i);
    }
  });
}

TEST_CASE("a misaligned 16-byte access is reported") {
  const auto copy_from = [](int offset) {
    int* values = device_ints(16);
    OK(launch(Kernel::copy_vector, {.to = values, .from = values + offset}));
    OK(cudaDeviceSynchronize());
  };
  check_survives("", [&] { copy_from(4); });
  check_dies("misaligned address", "", [&] { copy_from(6); });
}

}  // namespace
}  // namespace ringfold::test
