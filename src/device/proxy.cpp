#include "device/proxy.hpp"

#include <array>
#include <atomic>
#include <cstring>
#include <optional>

#include "base/errors.hpp"

namespace ringfold::detail::device {
namespace {

struct Heading {
  transport::Envelope envelope;
  std::uint32_t bytes;
};

using Halves = std::array<std::uint32_t, kHeaderWords>;

MailboxHead& head_of(std::byte* mailbox) { return *reinterpret_cast<MailboxHead*>(mailbox); }

std::optional<Heading> read_header(std::byte* mailbox, std::uint32_t number) {
  Header& header = head_of(mailbox).headers[number % kSlots];
  Halves halves;
  for (int i = kHeaderWords - 1; i >= 0; --i) {
    const std::uint64_t word = std::atomic_ref(header.words[i]).load(std::memory_order_acquire);
    if (flag_of(word) != number) return std::nullopt;
    halves[i] = static_cast<std::uint32_t>(word);
  }
  Heading heading{.bytes = halves.back()};
  std::memcpy(heading.envelope.data(), halves.data(), sizeof heading.envelope);
  return heading;
}

void write_header(std::byte* mailbox, std::uint32_t number, const Heading& heading) {
  Header& header = head_of(mailbox).headers[number % kSlots];
  Halves halves;
  std::memcpy(halves.data(), heading.envelope.data(), sizeof heading.envelope);
  halves.back() = heading.bytes;
  for (int i = 0; i < kHeaderWords; ++i) {
    std::atomic_ref(header.words[i]).store(flagged(halves[i], number), std::memory_order_release);
  }
}

}  // namespace

Proxy::Proxy(std::span<const Wire> wires, const Geometry& geometry,
             const std::function<Route(const Wire& wire, std::uint32_t block)>& open)
    : geometry_(geometry) {
  for (const Wire& wire : wires) {
    for (std::uint32_t block = 0; block < geometry.blocks; ++block) {
      const std::size_t offset = block * geometry.mailbox_bytes();
      lines_.push_back({open(wire, block), wire.inbox + offset, wire.outbox + offset});
    }
  }
}

bool Proxy::pump() {
  bool moved = false;
  for (Line& line : lines_) {
    while (forward(line)) moved = true;
    moved |= release(line);
    while (deliver(line)) moved = true;
  }
  return moved;
}

bool Proxy::forward(Line& line) const {
  const std::uint32_t number = number_after(line.forwarded);
  const std::optional<Heading> heading = read_header(line.outbox, number);
  if (!heading || !line.route.channel->writable(heading->bytes)) return false;
  line.route.channel->send(heading->envelope, line.outbox + geometry_.plain_offset(number % kSlots),
                           heading->bytes, line.route.lends);
  ++line.forwarded;
  return true;
}

bool Proxy::release(Line& line) {
  if (line.released == line.forwarded || !line.route.channel->flushed()) return false;
  line.released = line.forwarded;
  std::atomic_ref(head_of(line.inbox).released).store(line.released, std::memory_order_release);
  return true;
}

bool Proxy::deliver(Line& line) const {
  const std::uint32_t credit =
      std::atomic_ref(head_of(line.outbox).released).load(std::memory_order_acquire);
  if (line.delivered - released_by(credit, line.delivered) == kSlots) return false;
  transport::Channel& channel = *line.route.channel;
  const transport::Message* message = channel.poll();
  if (message == nullptr) return false;
  if (message->bytes > geometry_.slot_bytes) {
    fail(ErrorCode::mismatch, "a peer sent a device message of {} bytes, but the limit is {}",
         message->bytes, geometry_.slot_bytes);
  }

  const std::uint32_t number = number_after(line.delivered);
  if (message->bytes != 0) {
    std::byte* const slot = line.inbox + geometry_.plain_offset(number % kSlots);
    const std::byte* payload = message->data != nullptr ? message->data : channel.fetch(slot);
    if (payload == nullptr) return false;
    if (payload != slot) std::memcpy(slot, payload, message->bytes);
  }
  write_header(line.inbox, number, {message->envelope, static_cast<std::uint32_t>(message->bytes)});
  channel.release();
  ++line.delivered;
  return true;
}

}  // namespace ringfold::detail::device
