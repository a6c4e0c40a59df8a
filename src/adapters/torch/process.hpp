// The backend's threads, and what becomes of them at a fork and at exit.
#pragma once

#include <functional>
#include <memory>

#include "adapters/torch/interpreter.hpp"

namespace ringfold::pytorch {

// How long unfinished calls may take once their group is destroyed, or the interpreter exits.
inline constexpr std::chrono::seconds kGrace{10};

// Something that may be unfinished when the interpreter exits.
class Business {
 public:
  virtual ~Business() = default;
  // From any thread: see it through, or end it by force once the deadline has passed.
  virtual void wind_up(Deadline deadline) = 0;
};

void wind_up_at_exit(std::weak_ptr<Business> business);

// One that runs on a thread of its own, until it is wound up.
class Errand : public Business {
 public:
  virtual void run() = 0;
};

// Returns false, having started nothing, once the interpreter is exiting.
bool start_errand(std::shared_ptr<Errand> errand);

// For atexit. A thread that ran a callback or dropped a tensor later would crash the interpreter.
void end_errands(std::chrono::milliseconds grace);

// Tells a process from its forked children, which have its objects but not its threads.
class Birthplace {
 public:
  Birthplace();
  bool is_here() const;

 private:
  const void* process_;
};

// For what a forked child must leave as it is, since its destructor would speak to the peers.
template <typename T>
void abandon(T& object) {
  [[maybe_unused]] static T* volatile kept;
  kept = new T(std::move(object));
}

}  // namespace ringfold::pytorch
