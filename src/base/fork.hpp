// What a forked child gets of the library. Each module has its own copy of all this.
#pragma once

#include <cstdint>

namespace ringfold::detail {

// Remembers the process that made an object, so that the copy in a forked child can tell that the
// threads, locks and connections that it refers to are not its own.
class Birthplace {
 public:
  Birthplace() noexcept : forks_(forks) {}

  // Makes no system call.
  bool is_elsewhere() const noexcept { return forks_ != forks; }

 private:
  friend class ForkLock;

  // Between the first process and this one. It changes only while the process has one thread.
  static std::uint64_t forks;

  std::uint64_t forks_;
};

// The lock for what the whole process shares. fork() waits for it, so a child never finds it taken
// or the work under it half done. Its holder may take it again, but no other lock.
class ForkLock {
 public:
  ForkLock() noexcept { lock(); }
  ForkLock(const ForkLock&) = delete;
  ForkLock& operator=(const ForkLock&) = delete;
  ~ForkLock() { unlock(); }

  // Whether children close their copy of this descriptor. Only turning it on can throw.
  void close_in_children(int fd, bool closes) const;

 private:
  [[gnu::constructor(101)]] static void watch_forks() noexcept;
  static void lock() noexcept;
  static void unlock() noexcept;
};

}  // namespace ringfold::detail
