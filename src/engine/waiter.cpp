#include "engine/waiter.hpp"

#include <sched.h>
#include <sys/eventfd.h>

#include "base/errors.hpp"
#include "engine/mesh/host_load.hpp"
#include "engine/mesh/mesh.hpp"
#include "engine/settings/transport_kinds.hpp"

namespace ringfold::detail {
namespace {

constexpr unsigned kPatience = 300;

// Both make some 10 microseconds: a round that asks a socket takes far longer than one that does
// not.
constexpr unsigned kMappedSpins = 300;
constexpr unsigned kPumpedSpins = 16;

// Long enough to ride out the usual skew between ranks without paying for a wake-up.
constexpr std::chrono::microseconds kYieldTime{1000};

// Under a quota a yield finds nobody else to run, and spends time that the other ranks need.
constexpr std::chrono::microseconds kRationedYieldTime{30};

// Bounds the harm of a wake-up that was missed.
constexpr std::chrono::milliseconds kLongestSleep{100};

// For a transport that cannot wake anyone. A nap is a small part of the wait so far, up to this,
// which keeps a long wait under 1% of a core.
constexpr Clock::duration kLongestNap = std::chrono::milliseconds(25);
constexpr int kNapsPerWait = 16;

constexpr Clock::duration kBetweenNudges = std::chrono::microseconds(100);

}  // namespace

Waiter::Waiter(const Mesh& mesh, std::function<void()> keep_moving)
    : mesh_(mesh),
      keep_moving_(std::move(keep_moving)),
      yield_time_(kYieldTime),
      alarm_(Descriptor::open([] { return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); })) {
  if (!alarm_) fail_system("eventfd");
  for (const MeshMember& member : mesh.members)
    pumped_ |= member.link != nullptr && !is_mapped(member.transport);
  // With more ranks than processors, a spinning rank keeps the one that it waits for from running.
  if (mesh.members[mesh.rank].crowding <= 1) {
    patience_ = pumped_ ? 0 : kPatience;
    spins_ = pumped_ ? kPumpedSpins : kMappedSpins;
  } else if (is_rationed()) {
    yield_time_ = kRationedYieldTime;
  }
  descriptors_.push_back({alarm_.get(), POLLIN, 0});
  for (const auto& transport : mesh.transports) {
    descriptors_.push_back({transport->descriptor(), POLLIN, 0});
    naps_ |= transport->descriptor() < 0;
  }
}

bool Waiter::pump() {
  const bool moved = mesh_.pump();
  if (moved) reset();
  return moved;
}

bool Waiter::yield(bool background) {
  if (!pumped_ && pump()) return true;
  const Deadline now = Clock::now();
  if (idle_rounds_ == spins_ + 1) {
    yield_until_ = background ? now : now + yield_time_;
    next_nudge_ = now + kBetweenNudges;
  }
  idle_rounds_ = spins_ + 1;
  nudges_ = keep_moving_ && !background;
  if (nudges_ && now >= next_nudge_) {
    next_nudge_ = now + kBetweenNudges;
    keep_moving_();
  }
  if (now >= yield_until_) return false;
  sched_yield();
  return true;
}

void Waiter::sleep(const std::function<Deadline()>& last_look) {
  asleep_.store(true);
  bool may_sleep = true;
  for (const auto& transport : mesh_.transports) may_sleep &= transport->arm();
  const Deadline until = last_look();
  const Deadline now = Clock::now();
  std::exception_ptr thrown;
  if (may_sleep && until > now) {
    const Clock::duration waited = now - yield_until_ + kYieldTime;
    const Clock::duration longest = std::min<Clock::duration>(
        until - now, naps_ ? std::min(waited / kNapsPerWait, kLongestNap) : kLongestSleep);
    // The transports stay armed between nudges, since arming them disturbs other processors.
    try {
      while (!nap(nudges_ ? std::min(longest, kBetweenNudges) : longest) && nudges_) {
        keep_moving_();
        if (Clock::now() >= now + longest) break;
      }
    } catch (...) {
      thrown = std::current_exception();
    }
  }
  asleep_.store(false, std::memory_order_relaxed);
  if (eventfd_t alarms = 0; std::exchange(descriptors_[0].revents, 0) != 0) {
    eventfd_read(alarm_.get(), &alarms);
  }
  for (const auto& transport : mesh_.transports) transport->disarm();
  if (thrown) std::rethrow_exception(thrown);
}

bool Waiter::nap(Clock::duration longest) {
  const timespec timeout{0, std::chrono::nanoseconds(longest).count()};
  // A signal only ends the sleep early.
  return ::ppoll(descriptors_.data(), descriptors_.size(), &timeout, nullptr) != 0;
}

void Waiter::wake() {
  if (asleep_.load()) eventfd_write(alarm_.get(), 1);
}

}  // namespace ringfold::detail
