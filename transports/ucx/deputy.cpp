#include "transports/ucx/deputy.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <array>
#include <cstdlib>
#include <utility>

#include "base/errors.hpp"
#include "base/system.hpp"

namespace ringfold::detail::ucx {
namespace {

// The engine is away if it has not driven UCX for this long.
constexpr int kAwayMilliseconds = 2;

// In milliseconds. Bounds the harm of a wake-up that was missed.
constexpr int kLongestSleep = 1000;

// A program may exit with its transports alive, and UCX then takes itself apart.
std::atomic<bool> exiting = false;
std::atomic<int> deputies_at_work = 0;

void dismiss_all() {
  exiting = true;
  // Bounded, because a forked child has the count but not the threads.
  for (int naps = 0; deputies_at_work > 0 && naps < 200; ++naps) ::poll(nullptr, 0, 1);
}

}  // namespace

Deputy::Deputy()
    : alarm_(Descriptor::open([] { return ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); })) {
  if (!alarm_) fail_system("eventfd");
}

void Deputy::start(int descriptor, std::function<Next()> work) {
  [[maybe_unused]] static const int kRegistered = std::atexit(dismiss_all);
  descriptor_ = descriptor;
  work_ = std::move(work);
  thread_ = start_thread("ringfold-ucx", [this] { run(); });
}

void Deputy::stop() noexcept {
  if (!thread_.joinable()) return;
  stopping_ = true;
  ::eventfd_write(alarm_.get(), 1);
  thread_.join();
}

void Deputy::lock() {
  // Before, so that a busy thread lets go. After, since the engine may leave UCX unarmed, and the
  // thread would then sleep through events.
  recall();
  mutex_.lock();
  recall();
}

void Deputy::recall() {
  if (on_duty_.load(std::memory_order_relaxed) && on_duty_.exchange(false)) {
    ::eventfd_write(alarm_.get(), 1);
  }
}

void Deputy::run() {
  while (!stopping_ && !exiting) {
    const unsigned rounds = rounds_.load(std::memory_order_relaxed);
    if (!wait(-1, kAwayMilliseconds) || rounds != rounds_.load(std::memory_order_relaxed)) continue;
    for (Next next = Next::work; next != Next::defer;) {
      next = work_once();
      if (exiting || !wait(descriptor_, next == Next::work ? 0 : kLongestSleep)) break;
    }
  }
}

Deputy::Next Deputy::work_once() {
  const std::lock_guard lock(mutex_);
  on_duty_ = true;
  Next next = Next::defer;
  ++deputies_at_work;
  try {
    if (!exiting) next = work_();
  } catch (const std::exception&) {
    // Whatever is lacking, the engine will lack it too, and has a caller to tell.
  }
  --deputies_at_work;
  return next;
}

bool Deputy::wait(int descriptor, int milliseconds) {
  std::array<pollfd, 2> watched{{{alarm_.get(), POLLIN, 0}, {descriptor, POLLIN, 0}}};
  ::poll(watched.data(), watched.size(), milliseconds);
  eventfd_t alarms = 0;
  return watched[0].revents == 0 || ::eventfd_read(alarm_.get(), &alarms) != 0;
}

}  // namespace ringfold::detail::ucx
