#include "lock.hpp"

#include <pthread.h>

#include <mutex>

#include "sanitizers.hpp"

namespace ringfold::test::sim {
namespace {

std::mutex mutex;

void lock() {
  hide_accesses(true);
  hide_synchronization(true);
  mutex.lock();
  hide_synchronization(false);
}

void unlock() {
  hide_synchronization(true);
  mutex.unlock();
  hide_synchronization(false);
  hide_accesses(false);
}

// A child must not inherit the lock from a thread that it does not have.
[[gnu::constructor]] void hold_across_forks() { pthread_atfork(lock, unlock, unlock); }

}  // namespace

Locked::Locked() { lock(); }
Locked::~Locked() { unlock(); }
Unlocked::Unlocked() { unlock(); }
Unlocked::~Unlocked() { lock(); }

void wait(std::condition_variable& condition, Clock::time_point until) {
  std::unique_lock held(mutex, std::adopt_lock);
  hide_synchronization(true);
  if (until == Clock::time_point::max()) {
    condition.wait(held);  // NOLINT(bugprone-spuriously-wake-up-functions): callers loop
  } else {
    condition.wait_until(held, until);
  }
  hide_synchronization(false);
  held.release();
}

}  // namespace ringfold::test::sim
