// The one lock over all of the simulator's state. ThreadSanitizer sees neither it nor what it
// guards.
#pragma once

#include <chrono>
#include <condition_variable>

namespace ringfold::test::sim {

using Clock = std::chrono::steady_clock;

class Locked {
 public:
  Locked();
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked();
};

// Lifts the lock that this thread holds.
class Unlocked {
 public:
  Unlocked();
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();
};

// With the lock held. May return early.
void wait(std::condition_variable& condition, Clock::time_point until = Clock::time_point::max());

}  // namespace ringfold::test::sim
