#pragma once

#include <poll.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <vector>

#include "base/clock.hpp"
#include "base/descriptor.hpp"

namespace ringfold::detail {

struct Mesh;

// The one way in which a call waits: it spins briefly, then yields, then sleeps. Its user looks at
// the call and at abort requests between any two of these, and at deadlines before each sleep.
class Waiter {
 public:
  // For `keep_moving`, see Options.
  Waiter(const Mesh& mesh, std::function<void()> keep_moving);

  // How often to ask for a message in a tight loop, the first part of spinning: about as long as a
  // cache line takes between the furthest cores.
  unsigned patience() const { return patience_; }

  // Something moved, so the next wait starts with spinning again.
  void reset() { idle_rounds_ = 0; }

  // Lets a moment pass. Returns false, at once, when it is time to sleep instead. A `background`
  // thread shares its processor with the caller's computation, where a yield would cost it a whole
  // time slice, so it goes from spinning to sleep.
  bool pause(bool background) {
    if (pumped_ && pump()) return true;
    if (++idle_rounds_ > spins_) return yield(background);
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
    return true;
  }

  // Sleeps until a peer or wake() has news. `last_look` runs once no news can be missed, and says
  // when to wake at the latest; a time past means not to sleep.
  void sleep(const std::function<Deadline()>& last_look);

  // From any thread, after a sequentially consistent store that `last_look` will see.
  void wake();

  // Advances the transports, and returns whether anything moved.
  bool pump();

 private:
  bool yield(bool background);
  // Returns whether there is news.
  bool nap(Clock::duration longest);

  const Mesh& mesh_;
  const std::function<void()> keep_moving_;
  // The waiting thread is the program's, and has something of the program's to keep moving.
  bool nudges_ = false;
  Deadline next_nudge_;
  Clock::duration yield_time_;
  bool pumped_ = false;
  bool naps_ = false;
  unsigned patience_ = 0;
  unsigned spins_ = 0;
  unsigned idle_rounds_ = 0;
  Deadline yield_until_;
  Descriptor alarm_;
  std::atomic<bool> asleep_{false};
  std::vector<pollfd> descriptors_;
};

}  // namespace ringfold::detail
