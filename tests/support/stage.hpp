// Ranks are normally forked. A program that links in a Stage has been started as several processes
// instead, which all run every test case, and of which the first few play the ranks of each job.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <functional>
#include <new>
#include <string>

namespace ringfold {
class Context;
struct Options;
}  // namespace ringfold

namespace ringfold::test {

class Stage {
 public:
  virtual ~Stage() = default;

  // As run_ranks(). No rank starts before all processes have called, and all get the same answer.
  virtual std::string run(int size, const std::function<void(int)>& body) = 0;

  // As map_shared(). All processes call it in the same order.
  virtual void* share(std::size_t bytes) = 0;

  // For a rank: a context of the ranks that are running.
  virtual Context join(const Options& options) = 0;
};

inline Stage* stage = nullptr;

// Zeroed memory that ranks started later share. munmap() frees it.
inline void* map_shared(std::size_t bytes) {
  void* memory = stage != nullptr ? stage->share(bytes)
                                  : mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                         MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return memory;
}

}  // namespace ringfold::test
