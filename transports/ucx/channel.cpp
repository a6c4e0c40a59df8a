// This side's end of a channel.
#include <algorithm>
#include <cstring>
#include <utility>

#include "transports/ucx/hub.hpp"
#include "transports/ucx/link.hpp"

namespace ringfold::detail::ucx {
namespace {

// A living peer ends a transfer in far less, whatever its program is doing.
constexpr std::chrono::seconds kRecallPatience{2};

// Short enough to be stored without allocating.
constexpr const char* kCutOff = "was cut off";

}  // namespace

class UcxLink::End final : public transport::Channel {
 public:
  End(UcxLink& link, transport::ChannelId id)
      : link_(link), hub_(link.hub_), id_(id), state_(link.channels_[id]) {}

  ~End() override {
    cancel();
    const Hub::Turn turn(hub_);
    reserved_.reset();
    try {
      link_.close_channel(id_);
    } catch (const std::exception&) {
      link_.end(kCutOff);
    }
  }

  bool writable(std::size_t bytes) override {
    const Hub::Turn turn(hub_);
    return state_.credit.own >= charge(bytes);
  }

  std::byte* reserve(std::size_t bytes, const std::byte* resting) override {
    if (resting != nullptr && detaches(bytes)) return nullptr;
    const Hub::Turn turn(hub_);
    reserved_ = hub_.staging.take(bytes);
    return reserved_->payload(bytes).data;
  }

  void send(const transport::Envelope& envelope, const std::byte* data, std::size_t bytes,
            bool lent) override {
    const Hub::Turn turn(hub_);
    link_.dial();
    Buffer buffer = std::move(reserved_);
    if (buffer == nullptr || buffer->payload(bytes).data != data) {
      // Until the peer has answered, nothing says that a loan would end.
      const bool borrows = lent && detaches(bytes) && link_.heard_;
      Buffer copy = borrows ? nullptr : hub_.staging.take(bytes);
      if (!borrows) std::copy_n(data, bytes, copy->payload(bytes).data);
      buffer = std::move(copy);
    }
    state_.credit.own -= charge(bytes);
    state_.has_sent = true;
    const Frame frame{id_, static_cast<std::uint32_t>(bytes), take_owed(), envelope};
    if (!detaches(bytes)) {
      link_.wanted_ = state_.mark = link_.post(frame, std::move(buffer));
      return;
    }
    const Memory memory =
        buffer != nullptr ? buffer->payload(bytes) : Memory{const_cast<std::byte*>(data), bytes};
    link_.post(frame);
    link_.post_detached(state_, memory, std::move(buffer));
  }

  bool flushed() override {
    const Hub::Turn turn(hub_);
    // A peer that leaves may have got all first, but not one that was never reached.
    if (link_.ending()) return !state_.has_sent || (link_.heard_ && !link_.gone().empty());
    link_.retire_departures();
    if (state_.leaving > 0) return false;
    link_.seek_confirmation(state_.mark);
    return link_.confirmed_ >= state_.mark;
  }

  const transport::Message* poll() override {
    const Hub::Turn turn(hub_);
    return state_.arrivals.empty() ? nullptr : &state_.arrivals.front().message;
  }

  const std::byte* fetch(std::byte* landing) override {
    const Hub::Turn turn(hub_);
    Arrival& arrival = state_.arrivals.front();
    if (arrival.message.data != nullptr) return arrival.message.data;
    state_.lands = landing != nullptr;
    state_.attended = Clock::now();
    link_.claim(arrival, landing);
    if (arrival.receipt.pending()) return nullptr;
    if (arrival.receipt.status() == UCS_OK) return arrival.place;
    link_.fail(arrival.receipt.status());
    return nullptr;
  }

  void release() override {
    const Hub::Turn turn(hub_);
    state_.owed += charge(state_.arrivals.front().message.bytes);
    state_.arrivals.pop_front();
    if (state_.owed > kCreditBatch && !state_.peer_closed) {
      link_.post({id_, Frame::kCreditOnly, take_owed()});
    }
  }

  void cancel() noexcept override {
    const Hub::Turn turn(hub_);
    if (std::exchange(state_.cancelled, true)) return;
    try {
      link_.drop_arrivals(state_);
      await_return();
    } catch (const std::exception&) {
      link_.end(kCutOff);
      hub_.finish_endings();
    }
  }

 private:
  bool detaches(std::size_t bytes) const { return bytes >= hub_.context.rendezvous_bytes(); }

  std::uint32_t take_owed() {
    state_.credit.peers += state_.owed;
    return std::exchange(state_.owed, 0);
  }

  // Lets the transfers from lent memory and into a landing run out, or else gives up the peer.
  void await_return() {
    const auto held = [&] {
      return state_.loans + std::ranges::count_if(link_.dropped_, &Arrival::landing);
    };
    for (auto before = held(); before > 0 && link_.gone().empty(); before = held()) {
      const auto moved_on = [&] { return held() < before || !link_.gone().empty(); };
      if (!hub_.drive_until(moved_on, deadline_after(kRecallPatience))) {
        link_.end("stood still in a transfer that had to be cancelled, and was cut off", true);
        hub_.finish_endings();
      }
    }
  }

  UcxLink& link_;
  Hub& hub_;
  transport::ChannelId id_;
  ChannelState& state_;
  Buffer reserved_;
};

std::unique_ptr<transport::Channel> UcxLink::open(transport::ChannelId id) {
  const Hub::Turn turn(hub_);
  return std::make_unique<End>(*this, id);
}

}  // namespace ringfold::detail::ucx
