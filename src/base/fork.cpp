#include "base/fork.hpp"

#include <pthread.h>
#include <unistd.h>

#include <mutex>
#include <utility>
#include <vector>

namespace ringfold::detail {
namespace {

// Not a recursive mutex, which a child could not unlock: its thread has another id.
constinit std::mutex mutex;
constinit thread_local int depth = 0;

// By descriptor, while there are any. Not destroyed at exit, since threads may go on meanwhile.
constinit std::vector<bool>* withheld = nullptr;

void close_withheld() noexcept {
  for (std::size_t fd = 0; withheld != nullptr && fd < withheld->size(); ++fd) {
    if ((*withheld)[fd]) ::close(static_cast<int>(fd));
    (*withheld)[fd] = false;
  }
}

}  // namespace

std::uint64_t Birthplace::forks = 0;

// At load time, so before the library's other handlers: this lock is taken last and freed first.
void ForkLock::watch_forks() noexcept {
  pthread_atfork(lock, unlock, [] {
    ++Birthplace::forks;
    close_withheld();
    unlock();
  });
}

void ForkLock::lock() noexcept {
  if (depth++ == 0) mutex.lock();
}

void ForkLock::unlock() noexcept {
  if (--depth == 0) mutex.unlock();
}

void ForkLock::close_in_children(int fd, bool closes) const {
  const auto index = static_cast<std::size_t>(fd);
  if (withheld == nullptr) withheld = new std::vector<bool>;
  if (index >= withheld->size()) withheld->resize(index + 1);
  (*withheld)[index] = closes;
  while (!withheld->empty() && !withheld->back()) withheld->pop_back();
  if (withheld->empty()) delete std::exchange(withheld, nullptr);
}

}  // namespace ringfold::detail
