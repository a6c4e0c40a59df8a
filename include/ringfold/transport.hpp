// The interface between the engine and whatever moves its bytes.
//
// A Transport has one Link for each peer that it reaches, and a Link carries any number of
// Channels. A transport knows nothing of collectives, types or deadlines. The engine calls it from
// one thread at a time, though not always the same one. Only connect() and the destructor may
// block. Channels are destroyed before their transport. Payloads are in host memory.
//
// A peer that is gone is no error: Link::gone() tells of it. For a fault on this rank, any function
// but a destructor or a noexcept one may throw, best a ringfold::Error. A channel's error ends its
// group. The transport's own ends start-up, or later every group with a call in flight.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ringfold/export.h"

namespace ringfold::transport {

inline constexpr std::size_t kMaxMessageBytes = std::size_t{256} << 10;

// A channel accepts at least this many messages, of any size, that the peer has not released.
inline constexpr int kMinCredit = 4;

// Travels with each message and means nothing to the transport.
using Envelope = std::array<std::uint64_t, 3>;

// Both ends of a channel open it under the same id. An id is never used again once closed.
// A transport may keep a channel's memory until both ends have opened and closed it.
using ChannelId = std::uint64_t;

struct Message {
  Envelope envelope{};
  std::size_t bytes = 0;
  // The whole payload if it is readable already, at any alignment; otherwise null: see fetch().
  const std::byte* data = nullptr;
  // `data` is the sender's own buffer: ask intact() after reading it.
  bool borrowed = false;
};

// An ordered, two-way stream of messages to one peer, with its own credit: a channel that nobody
// reads holds up no other. Messages sent before the peer opens its end are kept for it, and those
// flushed before this end closes, or its process exits, are still delivered.
class RINGFOLD_API Channel {
 public:
  // Closing implies cancel().
  virtual ~Channel() = default;

  // Whether there is credit for one message of `bytes`. Once true, it stays true until send().
  virtual bool writable(std::size_t bytes) = 0;

  // After writable(): where the next message should be built, so that sending it costs no copy.
  // If the payload will lie at `resting` anyway, unchanged until the peer has received it or
  // flushed() is true, the channel may return null to have it sent from there. The memory is valid
  // until this channel's send(), and may be given to other channels' send() before that.
  virtual std::byte* reserve(std::size_t bytes, const std::byte* resting) = 0;

  // After writable(): sends one message, which may be empty. `data` is what reserve() returned, or
  // any other memory. Other memory may change as soon as this returns, unless it is `lent`, which
  // promises what reserve() says of `resting`. Sending to a peer that is gone is not an error.
  virtual void send(const Envelope& envelope, const std::byte* data, std::size_t bytes,
                    bool lent) = 0;

  // True when no lent memory is in use, and all that was sent will arrive with no more help from
  // this process.
  virtual bool flushed() = 0;

  // The oldest message not yet released, or null. It and its data are valid until release().
  virtual const Message* poll() = 0;

  // For a polled message without data: brings the payload in. Returns null until it is whole, and
  // is then called again with the same argument. The payload arrives at `landing`, or, if that is
  // null or the channel prefers, in the channel's own memory; the result says where. A payload
  // that its sender has cancelled never arrives in altered form.
  virtual const std::byte* fetch(std::byte* landing) = 0;

  // For a borrowed message: false if its sender has cancelled it, in which case what was read may
  // be anything.
  virtual bool intact() { return true; }

  // If the polled payload lies in memory that is this end's alone, returns true and offers it to
  // the transport's next reserve(), so that a result can be built over it. The payload is then
  // valid only until the next send(), fetch() or release() on any of the transport's channels.
  virtual bool reuse() { return false; }

  // Drops the polled message, whose payload has arrived, and returns its credit.
  virtual void release() = 0;

  // Gives back all lent and landing memory at once. After it, the channel can only be closed.
  virtual void cancel() noexcept = 0;
};

class RINGFOLD_API Link {
 public:
  virtual ~Link() = default;

  // Does not wait for the peer, and works even if that is gone.
  virtual std::unique_ptr<Channel> open(ChannelId id) = 0;

  // Empty while the peer is there. Otherwise how it went, to follow "rank N", such as "closed its
  // connection". It is set only once all that the peer flushed can be polled, and at the latest by
  // the first disarm() after that. It makes no system call. The text lives as long as the link.
  virtual std::string_view gone() const = 0;

  // Once it is gone: true if it only stopped answering, and so may live on beyond a broken network.
  virtual bool may_be_alive() const { return false; }

  // The engine has long been waiting for this peer. A link that connects on first use connects now,
  // so that gone() can tell. Opening, polling and closing a channel are not uses; sending is.
  virtual void expect() {}
};

// What a transport is made from.
struct Setup {
  int rank = 0;
  int size = 1;
  // Random and the same on all ranks. It names the job, and is no secret.
  std::array<std::byte, 16> job_id{};
  // Known to the job's ranks alone. A connection proves that it knows it, and never sends it.
  std::array<std::byte, 32> secret{};
  // A numeric IP address of this host that the other ranks can reach.
  std::string host_address;
  // A peer that a link cannot connect to within this time is gone.
  std::chrono::milliseconds connect_timeout = std::chrono::seconds(60);
  // So is one whose host answers nothing for this long. A process that is slow or stopped is not:
  // its kernel answers for it. May be milliseconds::max().
  std::chrono::milliseconds link_timeout = std::chrono::seconds(15);
};

struct Peer {
  int rank = 0;
  // What the peer's address() returned.
  std::string address;
  // If false, as it then is at both ends, the link may wait with connecting until its first use.
  bool prove = true;
};

// The outcome of connecting to one peer: a link, which the transport owns, or why there is none.
struct Connection {
  Link* link = nullptr;
  std::string failure;
};

class RINGFOLD_API Transport {
 public:
  // Bounded in time, whatever the peers do.
  virtual ~Transport() = default;

  // Bytes that let a peer connect to this rank.
  virtual std::string address() const = 0;

  // Called once, on all ranks at about the same time; if A lists B then B lists A. Returns one
  // outcome for each peer, in order, by the deadline.
  virtual std::vector<Connection> connect(std::span<const Peer> peers,
                                          std::chrono::steady_clock::time_point deadline) = 0;

  // Zeroed, page-aligned memory that peers can address, so that payloads lent from it are read
  // where they lie; or null if this transport has no such memory. Throws if there is none left.
  virtual std::byte* allocate(std::size_t /*bytes*/) { return nullptr; }
  // Nothing in it is on loan any more.
  virtual void deallocate(std::byte* /*memory*/, std::size_t /*bytes*/) noexcept {}

  // Advances queued work and drains completions. Returns whether anything moved. The engine calls
  // it whenever it has to wait.
  virtual bool progress() = 0;

  // To sleep, the engine calls arm(), tries its channels once more, polls the descriptor for
  // reading with a timeout, and calls disarm(). The descriptor becomes readable when, after arm(),
  // a message, credit, a flush or a peer's end may have come, and does not stay so for events that
  // the engine has no use for yet. arm() returns false if there is work to do instead of sleeping;
  // disarm() follows either way. With no descriptor, -1, the engine sleeps only briefly.
  virtual int descriptor() const = 0;
  virtual bool arm() = 0;
  virtual void disarm() = 0;

  // If false, the engine starts no thread that uses it: calls then advance only while their caller
  // tests or waits, and device calls are refused.
  virtual bool works_in_background() const { return true; }
};

// Changes when a module has to be built again: with the layout of any type here, or of Error.
inline constexpr int kInterfaceVersion = 1;

// RINGFOLD_TRANSPORT=NAME loads libringfold_transport_NAME.so, which defines
//   extern "C" RINGFOLD_API const ringfold::transport::Module ringfold_transport_module{...};
struct Module {
  int interface_version = kInterfaceVersion;
  // What it is, in a few words.
  const char* summary = "";
  // Throws, saying why, if this rank cannot use it; the engine then tries the next transport. It
  // copies what it needs of `setup`.
  std::unique_ptr<Transport> (*make)(const Setup& setup) = nullptr;
};

}  // namespace ringfold::transport
