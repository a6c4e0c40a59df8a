// All that the backend needs of Python while it runs.
#pragma once

#include <chrono>

namespace ringfold::pytorch {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;

inline constexpr std::chrono::milliseconds kBetweenSignalChecks{50};

// Saturates, so that a huge timeout means never.
Deadline deadline_in(std::chrono::milliseconds timeout);

// On the main thread, runs Python's signal handlers. Returns whether one has raised an exception,
// which is then kept for throw_if_interrupted().
bool interrupted();
void throw_if_interrupted();

// Gives up the GIL for a while, if this thread holds it.
class WithoutGil {
 public:
  WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  void* thread_state_;
};

}  // namespace ringfold::pytorch
