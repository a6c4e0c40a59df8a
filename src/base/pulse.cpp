#include "base/pulse.hpp"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/errors.hpp"
#include "base/socket.hpp"

namespace ringfold::detail {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr seconds kLeastTimeout{2};
// Enough that a few may be lost.
constexpr int kProbesPerTimeout = 5;
// The kernel takes no more.
constexpr seconds kLongestInterval{32767};
constexpr int kMostProbes = 127;

// A rank that was away may have kept its own window closed, which silences its peer.
constexpr Clock::duration kLongestRound = seconds(1);

// The C library has this name, but not all of tcp_info.
constexpr std::uint8_t kSynSent = 2;

// The probes of a full mesh on one host would come in bursts that overflow the kernel's queue.
bool cannot_be_cut(const Descriptor& socket) { return SocketAddress::of(socket).is_loopback(); }

bool has_unread_bytes(const Descriptor& socket) {
  int bytes = 0;
  return ::ioctl(socket.get(), FIONREAD, &bytes) == 0 && bytes > 0;
}

}  // namespace

PulseWatch::PulseWatch(milliseconds link_timeout)
    : timeout_(std::max<milliseconds>(link_timeout, kLeastTimeout)) {}

void PulseWatch::prepare(const Descriptor& socket) const {
  if (never() || cannot_be_cut(socket)) return;
  const auto set = [&](int level, int name, std::int64_t number) {
    const int value = static_cast<int>(number);
    ::setsockopt(socket.get(), level, name, &value, sizeof value);
  };
  const seconds interval = std::clamp(std::chrono::floor<seconds>(timeout_ / kProbesPerTimeout),
                                      seconds(1), kLongestInterval);
  set(IPPROTO_TCP, TCP_KEEPIDLE, interval.count());
  set(IPPROTO_TCP, TCP_KEEPINTVL, interval.count());
  // If nobody watches, the kernel ends an idle connection a little later than a watcher would.
  set(IPPROTO_TCP, TCP_KEEPCNT, std::min<std::int64_t>(timeout_ / interval + 1, kMostProbes));
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
}

Deadline PulseWatch::next_round() const {
  return never() ? Deadline::max() : last_round_ + kPeriod;
}

bool PulseWatch::round_due() {
  const Deadline now = Clock::now();
  if (now < next_round()) return false;
  watched_ = std::min(now - std::exchange(last_round_, now), kLongestRound);
  return true;
}

bool PulseWatch::has_stopped(const Descriptor& socket, Pulse& pulse) const {
  tcp_info info{};
  socklen_t length = sizeof info;
  if (::getsockopt(socket.get(), IPPROTO_TCP, TCP_INFO, &info, &length) != 0) return false;
  // As in a sandbox whose kernel does not count.
  if (info.tcpi_segs_in == 0 && info.tcpi_state != kSynSent) return false;
  const bool heard = std::exchange(pulse.segments, info.tcpi_segs_in) != info.tcpi_segs_in;
  pulse.silence = heard ? Clock::duration() : pulse.silence + watched_;
  if (std::chrono::floor<milliseconds>(pulse.silence) < timeout_) return false;
  if (!has_unread_bytes(socket) && !cannot_be_cut(socket)) return true;
  // The peer may be waiting for room, and what it has sent must be delivered in any case.
  pulse.silence = {};
  return false;
}

std::string PulseWatch::verdict() const {
  return fmt::format(
      "stopped answering for {:g} s (RINGFOLD_LINK_TIMEOUT): its host is down or cut off",
      static_cast<double>(timeout_.count()) / 1000);
}

std::string PulseWatch::describe_end(int error) {
  // A process that ends with bytes unread resets its connections instead of closing them.
  if (error == 0 || error == ECONNRESET || error == EPIPE) return "closed its connection";
  if (!is_silence(error)) return "lost its connection: " + describe_errno(error);
  return fmt::format("stopped answering ({}): its host is down or cut off", describe_errno(error));
}

bool PulseWatch::is_silence(int error) {
  return error == ETIMEDOUT || error == EHOSTUNREACH || error == ENETUNREACH ||
         error == EHOSTDOWN || error == ENETDOWN || error == ENONET;
}

}  // namespace ringfold::detail
