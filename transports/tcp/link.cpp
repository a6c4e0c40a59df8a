#include "transports/tcp/link.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <new>
#include <utility>

#include "base/errors.hpp"

namespace ringfold::detail::tcp {
namespace {

// A channel is kept until the peer has closed it too, which only a connection can tell.
constexpr std::size_t kMostUnheardChannels = 1024;

// Short enough to be stored without allocating.
constexpr const char* kOutOfMemory = "was cut off";

}  // namespace

// This side's end of a channel.
class TcpLink::End final : public transport::Channel {
 public:
  End(TcpLink& link, transport::ChannelId id) : link_(link), id_(id), state_(link.state_of(id)) {}

  ~End() override {
    cancel();
    try {
      link_.post({id_, Frame::kClosed});
      if (link_.channels_.size() > kMostUnheardChannels) link_.expect();
    } catch (const std::exception&) {
      link_.end(kOutOfMemory);
    }
    state_.closed = true;
    if (state_.peer_closed || link_.ended_) link_.channels_.erase(id_);
  }

  bool writable(std::size_t bytes) override {
    if (state_.credit >= charge(bytes)) return true;
    link_.note_awaited();
    return false;
  }

  std::byte* reserve(std::size_t bytes, const std::byte* resting) override {
    if (resting != nullptr) return nullptr;
    reserved_ = link_.hub_.buffers.take(bytes);
    return reserved_.get();
  }

  void send(const transport::Envelope& envelope, const std::byte* data, std::size_t bytes,
            bool lent) override {
    link_.expect();
    has_sent_ = true;
    // Credit does not ride on a message that must queue.
    const std::uint32_t returned = link_.outbox_.empty() ? take_owed() : 0;
    state_.credit -= charge(bytes);
    Buffer reserved = std::move(reserved_);
    Payload payload{data, lent};
    if (data == reserved.get()) payload = {data, true, std::move(reserved)};
    link_.post({id_, static_cast<std::uint32_t>(bytes), returned, envelope}, std::move(payload),
               &state_.trail);
  }

  // A peer that was never reached may be alive, and waiting for what was sent.
  bool flushed() override { return link_.reached_ ? link_.flushed(state_.trail) : !has_sent_; }

  const transport::Message* poll() override {
    if (!state_.arrivals.empty()) return &state_.arrivals.front().message;
    link_.note_awaited();
    return nullptr;
  }

  const std::byte* fetch(std::byte* landing) override {
    const Arrival& arrival = state_.arrivals.front();
    if (&arrival == link_.inbox_.arriving()) {
      const bool was_paused = link_.inbox_.paused();
      link_.inbox_.steer(landing);
      if (was_paused && !link_.hub_.armed) link_.read();
    }
    if (arrival.message.data == nullptr) link_.note_awaited();
    return arrival.message.data;
  }

  void release() override {
    state_.owed += charge(state_.arrivals.front().message.bytes);
    state_.arrivals.pop_front();
    if (state_.owed > kCreditBatch && !state_.peer_closed) {
      link_.post({id_, Frame::kCreditOnly, take_owed()});
    }
  }

  void cancel() noexcept override {
    state_.cancelled = true;
    if (!state_.arrivals.empty() && &state_.arrivals.back() == link_.inbox_.arriving()) {
      link_.inbox_.abandon();
    }
    state_.arrivals.clear();
    try {
      link_.outbox_.recall(state_.trail);
    } catch (const std::bad_alloc&) {
      link_.end(kOutOfMemory);
    }
  }

 private:
  std::uint32_t take_owed() {
    state_.peer_credit += state_.owed;
    return std::exchange(state_.owed, 0);
  }

  TcpLink& link_;
  transport::ChannelId id_;
  ChannelState& state_;
  Buffer reserved_;
  bool has_sent_ = false;
};

TcpLink::TcpLink(const transport::Peer& peer, Switchboard& switchboard, Hub& hub)
    : hub_(hub),
      line_(peer, switchboard, hub.epoll, this, *this),
      channels_(&hub.nodes),
      outbox_(hub.buffers, hub.nodes),
      inbox_(hub.buffers, *this) {}

TcpLink::~TcpLink() { end({}); }

std::unique_ptr<transport::Channel> TcpLink::open(transport::ChannelId id) {
  return std::make_unique<End>(*this, id);
}

void TcpLink::expect() {
  if (line_.unused()) [[unlikely]] {
    line_.dial();
  }
}

bool TcpLink::go_on_dialling() {
  if (!line_.dialling()) return false;
  line_.go_on_dialling();
  return true;
}

void TcpLink::read_from(int socket) {
  inbox_.start(socket);
  greeted_ = true;
}

// What has queued goes at the next progress: this may be in the middle of another link's send.
void TcpLink::write_to(int socket) {
  outbox_.start(socket);
  reached_ = true;
  watch_for_room();
}

bool TcpLink::read_on() {
  const bool was_paused = inbox_.paused();
  if (was_paused) inbox_.steer(nullptr);
  return read() || was_paused;
}

bool TcpLink::write() {
  const bool moved = outbox_.write_queued();
  watch_for_room();
  return moved;
}

void TcpLink::forget_flushes() {
  if (std::exchange(flush_goal_, 0) != 0) watch_for_room();
}

Arrival* TcpLink::on_frame(const Frame& frame) {
  const auto refuse = [&](std::string_view fault) {
    end(fmt::format("broke the TCP protocol: {}", fault));
    return nullptr;
  };
  if (frame.payload_bytes() > transport::kMaxMessageBytes) return refuse("a message is too long");
  if (channels_.size() >= kMostChannels && !channels_.contains(frame.channel)) {
    return refuse("it used too many channels");
  }
  ChannelState& state = state_of(frame.channel);
  if (state.peer_closed) return refuse("it used a channel that it had closed");
  if (frame.credit > kWindow - state.credit) return refuse("it returned credit that it never had");
  state.credit += frame.credit;

  if (frame.bytes == Frame::kClosed) {
    state.peer_closed = true;
    if (state.closed) channels_.erase(frame.channel);
  }
  if (!frame.is_message()) return nullptr;
  if (charge(frame.bytes) > state.peer_credit) return refuse("it sent beyond its credit");
  state.peer_credit -= charge(frame.bytes);
  if (state.cancelled) return nullptr;
  return &state.arrivals.emplace_back(Arrival{{frame.envelope, frame.bytes}});
}

void TcpLink::on_end(int error) {
  if (PulseWatch::is_silence(outbox_.error())) error = outbox_.error();
  end(PulseWatch::describe_end(error), PulseWatch::is_silence(error));
}

void TcpLink::on_failure(std::string how, bool silent) {
  if (PulseWatch::is_silence(outbox_.error())) return on_end(outbox_.error());
  end(std::move(how), silent);
}

TcpLink::ChannelState& TcpLink::state_of(transport::ChannelId id) {
  return channels_.try_emplace(id, &hub_.nodes).first->second;
}

void TcpLink::post(const Frame& frame, Payload payload, Trail* trail) {
  const bool behind_others = !outbox_.empty();
  try {
    outbox_.post(frame, std::move(payload), trail);
  } catch (const std::bad_alloc&) {
    // Half a frame may be out.
    end(kOutOfMemory);
    throw;
  }
  if (behind_others && !hub_.armed) outbox_.write_queued();
  watch_for_room();
}

bool TcpLink::flushed(const Trail& trail) {
  if (outbox_.is_shut()) return true;
  // Queued credit counts, as the caller may not come back to this transport for a long time.
  if (trail.queued > 0 || outbox_.holds_credit()) return false;
  if (outbox_.transmitted(trail.end)) return true;
  if (hub_.armed) {
    flush_goal_ = flush_goal_ == 0 ? trail.end : std::min(flush_goal_, trail.end);
    watch_for_room();
  }
  return false;
}

void TcpLink::note_awaited() {
  if (hub_.awaited != nullptr && hub_.awaited != this) hub_.several_awaited = true;
  hub_.awaited = this;
}

// Has epoll report the socket as writable when the queue can move or the flush goal is reached.
void TcpLink::watch_for_room() {
  const int socket = outbox_.socket();
  // The socket polls writable once twice its unsent bytes are below the mark; 0 is no mark.
  const bool for_flush = socket >= 0 && flush_goal_ != 0 && outbox_.empty();
  const int mark = for_flush ? static_cast<int>(2 * (outbox_.written() - flush_goal_) + 1) : 0;
  if (std::exchange(unsent_mark_, mark) != mark) {
    // Without the option, a flush is waited for by waking early.
    ::setsockopt(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &mark, sizeof mark);
  }
  const bool wanted = for_flush || (socket >= 0 && !outbox_.empty());
  if (std::exchange(awaiting_room_, wanted) == wanted) return;
  hub_.links_awaiting_room += wanted ? 1 : -1;
  line_.want_room(wanted);
}

void TcpLink::end(std::string how, bool silent) noexcept {
  if (std::exchange(ended_, true)) return;
  gone_ = std::move(how);
  silent_ = silent;
  inbox_.shut();
  outbox_.shut();
  if (std::exchange(awaiting_room_, false)) --hub_.links_awaiting_room;
  line_.close();
}

}  // namespace ringfold::detail::tcp
