// What two ranks say to each other. Little-endian hosts only.
//
// A pair first exchanges Passwords on a TCP connection, which then stays all but silent until one
// of them ends. All else is tagged UCX messages. A frame is one such message, and frames match in
// the order they were sent. A small payload follows its frame in the same message. A large one is
// detached: it is sent under a tag of its own, by rendezvous, so that it moves when the receiver
// says where.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "base/credit.hpp"
#include "base/doorkeeper.hpp"
#include "ringfold/transport.hpp"

namespace ringfold::detail::ucx {

// Either rank may dial, and speaks first.
inline constexpr Magic kMagic{'r', 'f', 'l', 'd', 'u', 'c', 'x', '2'};

// What may follow on that connection. Only a process that is running answers a knock.
enum class Signal : char { knock = '?', answer = '!' };

struct Frame {
  // Marks in `bytes`, for frames that are no messages.
  static constexpr std::uint32_t kCreditOnly = 0xffffffff;
  // The sender's last frame on this channel, after which the receiver may forget the channel.
  static constexpr std::uint32_t kClosed = 0xfffffffe;
  // Shows that UCX gets through.
  static constexpr std::uint32_t kGreeting = 0xfffffffd;
  // Asks whether all before it has come, and the answer. UCX's own flush is not used over TCP,
  // where it aborts the process if a peer's flush and its answer to this side's are read after a
  // reset.
  static constexpr std::uint32_t kQuestion = 0xfffffffc;
  static constexpr std::uint32_t kAnswer = 0xfffffffb;

  transport::ChannelId channel = 0;
  std::uint32_t bytes = 0;
  // Returned to the receiver of this frame, for its own messages on the channel.
  std::uint32_t credit = 0;
  transport::Envelope envelope{};

  bool is_message() const { return bytes < kAnswer; }
};

static_assert(sizeof(Frame) == 40);

// From the top: 1 bit that marks a detached payload, 19 that mark the job, 24 for the sender, and
// 20 that count the sender's detached payloads on this link.
class Tags {
 public:
  // What the tags of all frames of a job have in common.
  static constexpr std::uint64_t kFrameMask = ~std::uint64_t{0} << 44;
  // Just below the wrap, so that every link soon crosses it.
  static constexpr std::uint32_t kFirstPayload = 0xffff'fff8;

  explicit Tags(const transport::Setup& setup) {
    const Secret mark = keyed_hash(setup.secret, "ucx tags", {});
    for (int i = 0; i < 3; ++i) {
      job_ = job_ << 8 | static_cast<std::uint64_t>(mark[i] ^ setup.job_id[i]);
    }
    job_ = job_ >> 5 << 44;
  }

  std::uint64_t frame(int sender) const { return job_ | static_cast<std::uint64_t>(sender) << 20; }
  std::uint64_t payload(int sender, std::uint32_t number) const {
    return std::uint64_t{1} << 63 | frame(sender) | (number & 0xfffff);
  }
  static int sender_of(std::uint64_t tag) { return static_cast<int>(tag >> 20 & 0xffffff); }

 private:
  std::uint64_t job_ = 0;
};

// What each end of a channel may yet send.
struct Credit {
  std::uint32_t own = kWindow;
  std::uint32_t peers = kWindow;

  // Books a frame of the peer's that came with so many bytes, unless it breaks a limit.
  bool admit(const Frame& frame, std::size_t attached) {
    const std::size_t bytes = frame.is_message() ? frame.bytes : 0;
    const std::uint32_t cost = frame.is_message() ? charge(bytes) : 0;
    if (bytes > transport::kMaxMessageBytes || (attached != 0 && attached != bytes) ||
        frame.credit > kWindow - own || cost > peers) {
      return false;
    }
    own += frame.credit;
    peers -= cost;
    return true;
  }
};

}  // namespace ringfold::detail::ucx
