// Starts a whole job through the public API. All its traffic stays on loopback.
#pragma once

#include <sys/mman.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <new>
#include <string>
#include <thread>

#include "ringfold/ringfold.hpp"
#include "tests/support/memory_store.hpp"
#include "tests/support/ranks.hpp"
#include "tests/support/stage.hpp"

namespace ringfold::test {

// Only a hang lasts this long.
inline constexpr std::chrono::seconds kHang{60};

// Fills in the interface, and the timeout if there is none.
inline Options on_loopback(Options options = {}) {
  options.interface_name = "lo";
  if (!options.timeout) options.timeout = kHang;
  return options;
}

inline Context start_context(Store& store, int rank, int size, const Options& options) {
  return stage != nullptr ? stage->join(options) : Context::from_store(store, rank, size, options);
}

// As run_ranks(), and each rank gets the world communicator, its only hold on its context.
[[nodiscard]] inline std::string run_job(int size, const Options& options,
                                         const std::function<void(Communicator&)>& body,
                                         Ranks kind = kDefaultRanks) {
  MemoryStore store;
  return run_ranks(size, kind, [&](int rank) {
    Communicator world = start_context(store, rank, size, on_loopback(options)).world();
    body(world);
  });
}

// Waits until the condition holds, and throws if it never does.
inline void await(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kHang;
  while (!condition()) {
    EXPECT(std::chrono::steady_clock::now() < deadline);
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

// A number that ranks share behind the library's back. Make it before the ranks.
class SharedCount {
 public:
  SharedCount() : count_(new (map_shared(sizeof *count_)) std::atomic<long>(0)) {}
  SharedCount(const SharedCount&) = delete;
  SharedCount& operator=(const SharedCount&) = delete;
  ~SharedCount() { munmap(count_, sizeof *count_); }

  long get() const { return *count_; }
  void add(long amount = 1) { *count_ += amount; }
  void reach(long least) const {
    await([&] { return get() >= least; });
  }

  // A barrier, which may be used again.
  void meet(int ranks) { reach((count_->fetch_add(1) / ranks + 1) * ranks); }

 private:
  std::atomic<long>* count_;
};

}  // namespace ringfold::test
