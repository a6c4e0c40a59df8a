#include "engine/mail_line.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/errors.hpp"
#include "engine/runtime.hpp"

namespace ringfold::detail {
namespace {

// A message up to this size is sent without asking, and the receiver may have to keep a copy.
constexpr std::size_t kLargestLetter = std::size_t{16} << 10;

// Messages that a line may move before others get their turn.
constexpr int kTurn = 16;

constexpr std::uint64_t kGrant = 0xff;

// The words are the tag and the element's size, the count and the type or kGrant, and the offer.
transport::Envelope envelope_of(const Label& label, std::uint64_t offer) {
  return {static_cast<std::uint64_t>(label.tag) << 32 | label.element_bytes,
          label.count << 8 | static_cast<std::uint64_t>(label.type), offer};
}

Label label_of(const transport::Envelope& words) {
  return {.tag = static_cast<int>(words[0] >> 32),
          .type = static_cast<DataType>(words[1] & 0xff),
          .element_bytes = static_cast<std::uint32_t>(words[0]),
          .count = words[1] >> 8};
}

}  // namespace

MailLine::MailLine(Roster& roster, int peer, Office& office)
    : roster_(roster),
      peer_(peer),
      office_(office),
      letters_(roster.port(peer, kLetterChannel)),
      payloads_(roster.port(peer, kPayloadChannel)) {}

void MailLine::claim(Transfer& transfer, std::uint64_t offer) {
  transfer.offer = offer;
  unsent_grants_.push_back(offer);
  pulling_.push_back(&transfer);
}

void MailLine::withdraw(Transfer& transfer) {
  offered_.erase(transfer.offer);
  std::erase(unsent_, &transfer);
  std::erase(pushing_, &transfer);
  std::erase(letters_leaving_, &transfer);
  std::erase(payloads_leaving_, &transfer);
}

bool MailLine::advance() {
  // Writing first lets two ranks that send to each other both get on.
  bool moved = write_letters();
  moved |= read_letters();
  moved |= push_payloads();
  moved |= pull_payloads();
  moved |= complete_flushed(letters_, letters_leaving_);
  moved |= complete_flushed(payloads_, payloads_leaving_);
  return moved;
}

void MailLine::note_progress() {
  const auto note = [](const auto& transfers) {
    for (Transfer* transfer : transfers) transfer->stall.note_progress();
  };
  if (std::exchange(letters_moved_, false)) {
    note(unsent_);
    note(letters_leaving_);
  }
  if (std::exchange(payloads_moved_, false)) {
    note(pushing_);
    note(payloads_leaving_);
    note(pulling_);
  }
}

void MailLine::check(bool holds) const {
  if (holds) return;
  blame(ErrorCode::mismatch, letters_.peer, "sent rank {} a message that fits no send in group {}",
        roster_.world_rank(), roster_.name);
}

bool MailLine::write_letters() {
  bool moved = false;
  for (; !unsent_grants_.empty() && letters_.channel->writable(0); moved = true) {
    letters_.channel->send({0, kGrant, unsent_grants_.front()}, nullptr, 0, false);
    unsent_grants_.pop_front();
  }
  for (; !unsent_.empty(); moved = true) {
    Transfer& transfer = *unsent_.front();
    const bool fits = transfer.label.bytes() <= kLargestLetter;
    const std::size_t bytes = fits ? transfer.label.bytes() : 0;
    if (!letters_.channel->writable(bytes)) break;
    if (fits) {
      letters_leaving_.push_back(&transfer);
    } else {
      transfer.offer = ++offers_made_;
      offered_.emplace(transfer.offer, &transfer);
    }
    letters_.channel->send(envelope_of(transfer.label, transfer.offer), transfer.data, bytes,
                           false);
    transfer.result.sent_bytes += bytes;
    unsent_.pop_front();
    transfer.stall.note_progress();
    letters_moved_ = true;
  }
  return moved;
}

// Letters are read only while something waits for one, or for the peer to get on, so a sender that
// runs ahead is held back by its credit rather than filling this rank's memory.
bool MailLine::read_letters() {
  int taken = 0;
  for (; taken < kTurn; ++taken) {
    const bool waiting = !unsent_.empty() || !offered_.empty() || !unsent_grants_.empty();
    if (!waiting && !office_.expects(peer_)) break;
    const transport::Message* message = letters_.channel->poll();
    const std::byte* payload =
        message != nullptr ? letters_.payload_of(*message, nullptr) : nullptr;
    if (payload == nullptr) break;
    const std::uint64_t offer = message->envelope[2];
    if (message->envelope[1] == kGrant) {
      const auto granted = offered_.extract(offer);
      check(!granted.empty());
      granted.mapped()->matched = true;
      granted.mapped()->stall.note_progress();
      pushing_.push_back(granted.mapped());
    } else {
      const Label label = label_of(message->envelope);
      check(message->bytes == (offer == 0 ? label.bytes() : 0));
      office_.deliver({peer_, label, payload, offer});
    }
    letters_.channel->release();
  }
  return taken != 0;
}

bool MailLine::push_payloads() {
  int taken = 0;
  for (; taken < kTurn && !pushing_.empty(); ++taken) {
    Transfer& transfer = *pushing_.front();
    const std::size_t most = payloads_.mapped ? std::size_t{64} << 10 : transport::kMaxMessageBytes;
    const std::size_t bytes = std::min(most, transfer.label.bytes() - transfer.moved_bytes);
    if (!payloads_.channel->writable(bytes)) break;
    const Runtime& runtime = roster_.runtime;
    const bool lent = !payloads_.mapped || runtime.settings.single_copy == SingleCopy::on ||
                      runtime.allocator.peers_address(transfer.data);
    payloads_.channel->send({transfer.offer, transfer.moved_bytes, 0},
                            transfer.data + transfer.moved_bytes, bytes, lent);
    transfer.moved_bytes += bytes;
    transfer.result.sent_bytes += bytes;
    payloads_moved_ = true;
    if (transfer.moved_bytes < transfer.label.bytes()) continue;
    payloads_leaving_.push_back(&transfer);
    pushing_.pop_front();
  }
  return taken != 0;
}

bool MailLine::pull_payloads() {
  int taken = 0;
  for (; taken < kTurn && !pulling_.empty() && !spoiled_; ++taken) {
    Transfer& transfer = *pulling_.front();
    const transport::Message* message = payloads_.channel->poll();
    if (message == nullptr) break;
    const std::size_t bytes = message->bytes;
    check(message->envelope == transport::Envelope{transfer.offer, transfer.moved_bytes, 0} &&
          bytes <= transfer.label.bytes() - transfer.moved_bytes);
    std::byte* const landing = transfer.data + transfer.moved_bytes;
    const std::byte* payload = payloads_.payload_of(*message, landing);
    if (payload == nullptr) break;
    if (payload != landing) std::memcpy(landing, payload, bytes);
    spoiled_ = message->borrowed && !payloads_.channel->intact();
    if (spoiled_) break;
    payloads_.channel->release();
    transfer.moved_bytes += bytes;
    payloads_moved_ = true;
    if (transfer.moved_bytes < transfer.label.bytes()) continue;
    pulling_.pop_front();
    office_.complete(transfer);
  }
  return taken != 0;
}

bool MailLine::complete_flushed(const Port& port, std::vector<Transfer*>& transfers) {
  if (transfers.empty() || !port.channel->flushed()) return false;
  for (Transfer* transfer : transfers) office_.complete(*transfer);
  transfers.clear();
  return true;
}

}  // namespace ringfold::detail
