// Finds a host that no longer answers, and never mistakes a slow or stopped process for one.
//
// Both ends of a connection have their kernels send keepalives. So something keeps coming from a
// host that is there, whatever its process does: acknowledgements of data or of this end's probes,
// or, while its receive window is closed, its own probes. Only silence counts, and only while
// somebody watches. The kernel's own limits would not do: keepalive pauses while data is unsent,
// and TCP_USER_TIMEOUT also ends a connection whose peer merely does not read.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "base/clock.hpp"
#include "base/descriptor.hpp"

namespace ringfold::detail {

// What has been heard on one socket.
struct Pulse {
  std::optional<std::uint32_t> segments;
  Clock::duration silence{};
};

class PulseWatch {
 public:
  static constexpr std::chrono::milliseconds kPeriod{250};

  // Keepalives are a second apart at best, so less than 2 s counts as 2 s. The maximum means never.
  explicit PulseWatch(std::chrono::milliseconds link_timeout);

  // For a socket that dials, or for a listener, whose connections take after it even before they
  // are accepted.
  void prepare(const Descriptor& socket) const;

  // True at most once a period. Then ask has_stopped() once of each socket.
  bool round_due();
  Deadline next_round() const;
  bool has_stopped(const Descriptor& socket, Pulse& pulse) const;

  // These follow "rank N": for a pulse that has stopped, and for a stream that ended with this
  // errno value or 0.
  std::string verdict() const;
  static std::string describe_end(int error);

  // Whether this errno value tells only that no answer came, so that the peer may live on.
  static bool is_silence(int error);

 private:
  bool never() const { return timeout_ == std::chrono::milliseconds::max(); }

  std::chrono::milliseconds timeout_;
  Deadline last_round_ = Clock::now();
  Clock::duration watched_{};
};

}  // namespace ringfold::detail
