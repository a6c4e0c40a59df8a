#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "base/clock.hpp"
#include "engine/health/bulletin.hpp"

namespace ringfold::detail {

class Roster;
struct Finding;

inline constexpr std::chrono::seconds kFirstWarning{30};
inline constexpr std::chrono::seconds kWarnEvery{60};

// How long one call has been kept waiting, and by whom. It is consulted only while the call waits,
// so a call that runs smoothly never reads the clock.
class Stall {
 public:
  struct Wait {
    WaitKind kind = WaitKind::transfer;
    // World ranks, all of which the call needs; or any one of them will do.
    std::span<const int> peers;
    bool any_will_do = false;
    std::chrono::milliseconds timeout;
    // Such as "call 3 (all_reduce)".
    std::function<std::string()> call;
    // Only for a host collective.
    const Signature* signature = nullptr;
    std::uint64_t number = 0;

    // No rank can finish it before all have begun.
    bool needs_all() const { return signature != nullptr && !has_root(signature->collective()); }
  };

  void note_progress() { since_ = {}; }

  // Throws if the wait cannot end or is out of time. Otherwise returns when to look again at the
  // latest; a time past means not to sleep.
  Deadline watch(Roster& roster, const Wait& wait, Deadline now);

  // Whether the wait is long enough to be worth comparing calls with the peers.
  bool is_long(Deadline now) const;

  WaitReport report(const Roster& roster, const Wait& wait, bool blocks) const;

 private:
  void keep_time(Deadline now);
  // Returns false to be asked again at once.
  bool watch_departures(const Roster& roster, const Wait& wait, Deadline now);
  Deadline watch_vanished(const Roster& roster, const Wait& wait, Deadline now);
  Deadline watch_lateness(Roster& roster, const Wait& wait, Deadline now);
  Error complaint(const Roster& roster, const Wait& wait, const Finding& finding, Deadline now,
                  std::string_view remark) const;

  Deadline since_;
  Deadline last_look_;
  Deadline next_warning_;
  // When the last inquiry after a vanished rank began.
  Deadline vanished_inquiry_;
  bool saw_departure_ = false;
};

}  // namespace ringfold::detail
