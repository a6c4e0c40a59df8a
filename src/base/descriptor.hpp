#pragma once

#include <unistd.h>

#include <utility>

#include "base/fork.hpp"

namespace ringfold::detail {

// Owns a file descriptor. Every descriptor of the library is close-on-exec and comes from open().
class Descriptor {
 public:
  // Holds what `call` returns, and keeps its errno. A forked child does not get the descriptor,
  // whose copy would hide this process's death from its peers. `call` must not block.
  template <typename Call>
  static Descriptor open(const Call& call) {
    const ForkLock lock;
    return withhold(call(), lock);
  }

  Descriptor() = default;
  // For one that forked children are to inherit.
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept { *this = std::move(other); }
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor() { reset(); }

  int get() const { return withheld_ && birthplace_.is_elsewhere() ? -1 : fd_; }
  explicit operator bool() const { return get() >= 0; }

  void reset(int fd = -1) noexcept;

 private:
  static Descriptor withhold(int fd, const ForkLock& lock) noexcept;

  int fd_ = -1;
  bool withheld_ = false;
  Birthplace birthplace_;
};

}  // namespace ringfold::detail
