#pragma once

#include <cstdint>

namespace ringfold::detail {

// Remembers the process that made an object, so that the copy in a forked child can tell that the
// threads, locks and connections that it refers to are not its own.
class Birthplace {
 public:
  Birthplace();

  // Makes no system call.
  bool is_elsewhere() const noexcept { return forks_ != forks; }

 private:
  // Between the first process and this one. It changes only while the process has one thread.
  static std::uint64_t forks;

  std::uint64_t forks_;
};

}  // namespace ringfold::detail
