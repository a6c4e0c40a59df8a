#include "transports/ucx/link.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/errors.hpp"
#include "base/wire.hpp"
#include "transports/ucx/hub.hpp"

namespace ringfold::detail::ucx {
namespace {

// How long a detached payload waits for an engine that is busy elsewhere.
constexpr std::chrono::microseconds kLandingPatience{200};

// An unused link connects rather than remember more closed channels than this.
constexpr std::size_t kMostUnsaid = 1024;

}  // namespace

std::string Address::pack() const {
  return WireWriter().text(host).value(port).value(challenge).text(worker).bytes();
}

Address Address::unpack(std::string_view bytes) {
  WireReader reader(bytes);
  return {std::string(reader.text()), reader.value<std::uint16_t>(), reader.value<Nonce>(),
          std::string(reader.text())};
}

UcxLink::UcxLink(Hub& hub, int peer, Address address)
    : hub_(hub), peer_(peer), address_(std::move(address)) {}

std::string_view UcxLink::gone() const {
  return gone_.load(std::memory_order_acquire) ? std::string_view(how_) : std::string_view();
}

void UcxLink::expect() {
  const Hub::Turn turn(hub_);
  dial();
}

void UcxLink::dial() {
  if (phase_ != Phase::unused) return;
  begin();
  try {
    hub_.lifelines().dial(peer_, SocketAddress::resolve(address_.host, address_.port).front(),
                          address_.challenge);
  } catch (const Error& error) {
    end(fmt::format("cannot be dialled: {}", error.what()));
  }
}

void UcxLink::begin() {
  phase_ = Phase::dialling;
  wanted_ = post({.bytes = Frame::kGreeting});
  for (const transport::ChannelId id : std::exchange(closed_unsaid_, {})) close_channel(id);
}

void UcxLink::make_endpoint() {
  if (phase_ == Phase::unused) begin();
  if (phase_ != Phase::dialling) return;
  const auto on_failure = [](void* link, ucp_ep_h /*endpoint*/, ucs_status_t status) {
    static_cast<UcxLink*>(link)->fail(status);
  };
  try {
    endpoint_ = hub_.worker.connect(address_.worker, {on_failure, this});
  } catch (const Error& error) {
    return end(fmt::format("is out of reach: {}", error.what()), true);
  }
  phase_ = Phase::open;
  knock_at_ = deadline_after(hub_.setup.connect_timeout / 2);
  start(frames_out_.front());
}

void UcxLink::start(Departure& departure) {
  if (endpoint_ != nullptr) {
    departure.request = hub_.worker.send(endpoint_, departure.tag, departure.memory);
  }
}

// Only the greeting goes out before this, so a peer that was never heard has certainly got nothing.
void UcxLink::hear() {
  if (std::exchange(heard_, true) || endpoint_ == nullptr) return;
  for (auto frame = std::next(frames_out_.begin()); frame != frames_out_.end(); ++frame) {
    start(*frame);
  }
  for (Departure& payload : payloads_out_) start(payload);
}

void UcxLink::make_busy() noexcept {
  if (!std::exchange(busy_, true)) hub_.note_busy(*this);
}

bool UcxLink::advance(Claim claim) {
  bool moved = deliver_frames();
  moved |= retire_departures();
  moved |= claim_waiting(claim);
  // Asked while the engine waits anyway, the answer is often there when it is needed.
  seek_confirmation(wanted_);
  dropped_.remove_if([](Arrival& arrival) { return !arrival.receipt.pending(); });
  if (!heard_ && Clock::now() > knock_at_) {
    knock_at_ = Deadline::max();
    hub_.lifelines().knock(peer_);
  }
  return moved;
}

bool UcxLink::stays_busy() {
  busy_ = !ending() &&
          (!proved() || confirming_ > confirmed_ || !frames_in_.empty() || !frames_out_.empty() ||
           !payloads_out_.empty() || !with_unclaimed_.empty() || !dropped_.empty());
  return busy_;
}

// Sending.

std::uint64_t UcxLink::post(const Frame& frame, Buffer buffer) {
  if (ending()) return 0;
  const std::size_t attached = buffer != nullptr ? frame.bytes : 0;
  if (buffer == nullptr) buffer = hub_.staging.take(0);
  const Memory memory = buffer->frame_with(attached);
  std::memcpy(memory.data, &frame, sizeof frame);
  Departure& departure = frames_out_.emplace_back(
      Departure{memory, std::move(buffer), hub_.tags.frame(hub_.setup.rank), ++serial_});
  make_busy();
  if (heard_) start(departure);
  return serial_;
}

void UcxLink::post_detached(ChannelState& channel, const Memory& memory, Buffer buffer) {
  if (ending()) return;
  const ucp_tag_t tag = hub_.tags.payload(hub_.setup.rank, payloads_sent_++);
  Departure& departure =
      payloads_out_.emplace_back(Departure{memory, std::move(buffer), tag, 0, &channel});
  ++channel.leaving;
  if (departure.buffer == nullptr) ++channel.loans;
  if (heard_) start(departure);
}

void UcxLink::close_channel(transport::ChannelId id) {
  const auto found = channels_.try_emplace(id).first;
  ChannelState& channel = found->second;
  for (Departure& departure : payloads_out_) {
    if (departure.channel == &channel) departure.channel = nullptr;
  }
  std::erase(with_unclaimed_, &channel);
  // A cancel that ran out of memory leaves arrivals, whose buffers UCX may yet write.
  dropped_.splice(dropped_.end(), channel.arrivals);
  channel.cancelled = channel.closed = true;
  if (channel.peer_closed || phase_ == Phase::unused || phase_ == Phase::finished) {
    channels_.erase(found);
  }
  if (phase_ != Phase::unused) {
    post({id, Frame::kClosed});
    return;
  }
  closed_unsaid_.push_back(id);
  if (closed_unsaid_.size() > kMostUnsaid) dial();
}

bool UcxLink::retire_departures() {
  if (!heard_ || endpoint_ == nullptr) return false;
  const auto has_ended = [&](Request& request) {
    if (request.pending()) return false;
    if (request.status() != UCS_OK) fail(request.status());
    return true;
  };
  bool moved = false;
  for (; !frames_out_.empty() && has_ended(frames_out_.front().request); moved = true) {
    frames_out_.pop_front();
  }
  moved |= 0 != payloads_out_.remove_if([&](Departure& departure) {
    if (!has_ended(departure.request)) return false;
    if (ChannelState* const channel = departure.channel) {
      --channel->leaving;
      if (departure.buffer == nullptr) --channel->loans;
      wanted_ = channel->mark = ++serial_;
    }
    return true;
  });
  if (confirming_ > confirmed_ && !hub_.context.may_use_tcp() && has_ended(flush_)) {
    confirmed_ = confirming_;
    moved = true;
  }
  return moved;
}

void UcxLink::seek_confirmation(std::uint64_t serial) {
  if (phase_ != Phase::open || confirmed_ >= serial || confirming_ > confirmed_) return;
  // A frame that never comes whole would hide those behind it, so only an unbroken run counts.
  const std::uint64_t sent = frames_out_.empty() ? serial_ : frames_out_.front().serial - 1;
  if (sent < serial) return;
  confirming_ = sent;
  if (hub_.context.may_use_tcp()) {
    post({.bytes = Frame::kQuestion});
  } else {
    flush_ = hub_.worker.flush(endpoint_);
  }
  retire_departures();
}

// Receiving.

void UcxLink::take(const Worker::Probed& frame) {
  // The peer may be quicker by UCX than by its lifeline.
  make_endpoint();
  const std::size_t payload_bytes = frame.info.length - sizeof(Frame);
  if (payload_bytes > transport::kMaxMessageBytes)
    end("broke the protocol: a frame has a bad size");
  if (payload_bytes > transport::kMaxMessageBytes || phase_ == Phase::finished) {
    return hub_.worker.discard(frame);
  }
  IncomingFrame& incoming =
      frames_in_.emplace_back(IncomingFrame{hub_.staging.take(payload_bytes), payload_bytes});
  incoming.receipt = hub_.worker.receive(frame, incoming.buffer->frame_with(payload_bytes));
  make_busy();
}

bool UcxLink::deliver_frames() {
  bool moved = false;
  for (; !frames_in_.empty() && !frames_in_.front().receipt.pending(); moved = true) {
    // It stays, so that nothing behind it is delivered.
    if (const ucs_status_t status = frames_in_.front().receipt.status(); status != UCS_OK) {
      fail(status);
      break;
    }
    deliver(frames_in_.front());
    frames_in_.pop_front();
  }
  return moved;
}

void UcxLink::deliver(IncomingFrame& incoming) {
  Frame frame;
  std::memcpy(&frame, incoming.buffer->frame_with(0).data, sizeof frame);
  hear();
  if (frame.bytes == Frame::kQuestion) post({.bytes = Frame::kAnswer});
  if (frame.bytes == Frame::kAnswer) confirmed_ = confirming_;
  if (frame.bytes >= Frame::kAnswer && frame.bytes <= Frame::kGreeting) return;

  if (channels_.size() >= kMostChannels && !channels_.contains(frame.channel)) {
    return end("broke the protocol: it used too many channels");
  }
  ChannelState& channel = channels_[frame.channel];
  if (channel.peer_closed || !channel.credit.admit(frame, incoming.payload_bytes)) {
    channel.peer_closed = true;
    return end("broke the protocol: a frame does not fit its channel");
  }
  if (frame.bytes == Frame::kClosed) {
    channel.peer_closed = true;
    if (channel.closed) channels_.erase(frame.channel);
  }
  if (!frame.is_message()) return;

  const std::size_t bytes = frame.bytes;
  const bool attached = incoming.payload_bytes == bytes;
  Arrival& arrival = channel.arrivals.emplace_back(Arrival{{frame.envelope, bytes}});
  if (attached) {
    arrival.buffer = std::move(incoming.buffer);
    arrival.message.data = arrival.buffer->payload(bytes).data;
  } else {
    arrival.tag = hub_.tags.payload(peer_, payloads_heard_of_++);
  }
  if (channel.cancelled) return drop_arrivals(channel);
  if (!attached && !std::exchange(channel.has_unclaimed, true)) {
    channel.attended = Clock::now();
    with_unclaimed_.push_back(&channel);
  }
}

void UcxLink::claim(Arrival& arrival, std::byte* landing) {
  if (!arrival.unclaimed() || ending()) return;
  Memory memory{landing, arrival.message.bytes};
  if (landing == nullptr) {
    arrival.buffer = hub_.staging.take(memory.bytes);
    memory = arrival.buffer->payload(memory.bytes);
  }
  arrival.place = memory.data;
  arrival.receipt = hub_.worker.receive(arrival.tag, memory);
}

bool UcxLink::claim_waiting(Claim which) {
  if (with_unclaimed_.empty() || ending()) return false;
  const Deadline now = Clock::now();
  bool moved = false;
  for (ChannelState* const channel : with_unclaimed_) {
    const bool any = std::ranges::any_of(channel->arrivals, &Arrival::unclaimed);
    // An engine that gave no landing last time reads payloads where they lie: fetch them ahead.
    if (any && channel->lands) {
      if (channel->arrivals.front().landing() || which == Claim::none) {
        channel->attended = now;
        continue;
      }
      if (which == Claim::overdue && now < channel->attended + kLandingPatience) continue;
    }
    for (Arrival& arrival : channel->arrivals) claim(arrival, nullptr);
    channel->has_unclaimed = false;
    moved |= any;
  }
  std::erase_if(with_unclaimed_, [](const ChannelState* one) { return !one->has_unclaimed; });
  return moved;
}

void UcxLink::drop_arrivals(ChannelState& channel) {
  for (Arrival& arrival : channel.arrivals) claim(arrival, nullptr);
  channel.arrivals.remove_if([](Arrival& arrival) { return !arrival.receipt.pending(); });
  if (channel.arrivals.empty()) return;
  dropped_.splice(dropped_.end(), channel.arrivals);
  make_busy();
}

// Ending.

void UcxLink::fail(ucs_status_t status) noexcept {
  if (ending()) return;
  end(fmt::format("lost its connection (UCX: {})", ucp().describe(status)), true);
  ended_by_ucx_ = true;
}

void UcxLink::give_up() {
  end(endpoint_ != nullptr ? "answers by TCP, but not by UCX (UCX_LOG_LEVEL=info shows the path)"
                           : "has not answered in time",
      true);
}

void UcxLink::note_running() {
  if (heard_) return;
  if (std::exchange(seen_running_, true)) return give_up();
  knock_at_ = deadline_after(hub_.setup.connect_timeout / 2);
}

void UcxLink::end(std::string how, bool silent) noexcept {
  if (ending()) return;
  phase_ = Phase::ending;
  how_ = std::move(how);
  silent_ = silent;
  hub_.note_ending(*this);
}

void UcxLink::end_by_lifeline(std::string how, bool silent) noexcept {
  if (phase_ != Phase::ending || !std::exchange(ended_by_ucx_, false)) {
    return end(std::move(how), silent);
  }
  how_ = std::move(how);
  silent_ = silent;
}

void UcxLink::finish() {
  if (phase_ == Phase::finished) return;
  phase_ = Phase::finished;
  hub_.lifelines().hang_up(peer_);
  abandoned_ = std::exchange(endpoint_, nullptr);
  // UCX's TCP cannot close an endpoint that has a backlog: it spins until the socket takes a last
  // message, or uses freed memory when the peer's comes. So the hub cuts it, as it ends.
  if (!hub_.context.may_use_tcp() || !heard_ || holds_callers_memory()) cut();
  for (Arrival& arrival : dropped_) hub_.worker.cancel(arrival.receipt);
  for (auto& [id, channel] : channels_) {
    for (Arrival& arrival : channel.arrivals) hub_.worker.cancel(arrival.receipt);
  }
  deliver_frames();
}

void UcxLink::cut() {
  if (abandoned_ != nullptr) closing_ = hub_.worker.cut(std::exchange(abandoned_, nullptr));
}

bool UcxLink::holds_callers_memory() {
  const auto lent = [](Departure& one) { return one.buffer == nullptr && one.request.pending(); };
  const auto lands = [](auto& entry) {
    return std::ranges::any_of(entry.second.arrivals, &Arrival::landing);
  };
  return closing_.pending() || std::ranges::any_of(payloads_out_, lent) ||
         std::ranges::any_of(dropped_, &Arrival::landing) || std::ranges::any_of(channels_, lands);
}

bool UcxLink::has_requests_out() {
  const auto pending = [](Departure& departure) { return departure.request.pending(); };
  return holds_callers_memory() || flush_.pending() || std::ranges::any_of(frames_out_, pending) ||
         std::ranges::any_of(payloads_out_, pending);
}

}  // namespace ringfold::detail::ucx
