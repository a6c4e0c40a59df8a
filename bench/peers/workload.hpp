// One call's buffers: what is written to them before it, and what they must hold after it.
#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>

#include "library.hpp"

namespace peers {

class Workload {
 public:
  // `bytes` are those of the larger buffer, and are rounded down to equal shares where it has them.
  Workload(Library& library, Collective collective, std::size_t bytes);

  const Call& call() const { return call_; }

  // How well a buffer fits a cache depends on its pages, so one draw of them would favour somebody.
  void move_to_other_pages();

  // Gives the input new values, as a backward pass does. On an untouched buffer, the lines that a
  // peer read last time would still be in its cache.
  void rewrite();

  std::size_t count_wrong() const;

 private:
  using Memory = std::unique_ptr<void, decltype(&std::free)>;

  float term(int rank, int index) const;
  float sum(int index) const;
  float expected(int index) const;

  int rank_;
  int size_;
  Memory input_{nullptr, std::free};
  Memory output_{nullptr, std::free};
  Call call_{};
  int input_count_ = 0;
  int output_count_ = 0;
  int salt_ = 0;
};

}  // namespace peers
