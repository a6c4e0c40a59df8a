#include "base/fork.hpp"

#include <pthread.h>

#include <new>

namespace ringfold::detail {

std::uint64_t Birthplace::forks = 0;

Birthplace::Birthplace() : forks_(forks) {
  static const int refusal = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  if (refusal != 0) throw std::bad_alloc();
}

}  // namespace ringfold::detail
