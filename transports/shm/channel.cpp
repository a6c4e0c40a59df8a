#include "transports/shm/channel.hpp"

#include <algorithm>
#include <cstring>

#include "base/cache.hpp"

namespace ringfold::detail::shm {
namespace {

constexpr std::size_t kCellBytes = sizeof(Cell::payload);

// Below this, the system call costs more than the copy that it saves.
constexpr std::size_t kSmallestLoan = std::size_t{32} << 10;

// Below this sparing the copy gains little, and a sender that soon writes its buffer again loses
// more by taking the lines back from the reader's cache.
constexpr std::size_t kSmallestRegionLoan = std::size_t{32} << 10;

// Larger messages get only the least credit, which bounds the memory that a channel can tie up.
// A broadcast's slices are within it: a root that can run ahead makes the call a fifth faster.
constexpr std::size_t kLargestDeeplyQueued = std::size_t{64} << 10;

// The engine has just stored the words one by one, and a wider load would have to wait for them.
void copy_by_words(transport::Envelope& to, const transport::Envelope& from) {
  to[0] = from[0];
  to[1] = from[1];
  to[2] = from[2];
}

// Copies the first and the last `kWidth` bytes.
template <std::size_t kWidth>
void copy_ends(std::byte* to, const std::byte* from, std::size_t bytes) {
  std::memcpy(to, from, kWidth);
  std::memcpy(to + bytes - kWidth, from + bytes - kWidth, kWidth);
}

// The receiver is polling the cell, and takes it away between any stores that are not close.
void copy_tiny(std::byte* to, const std::byte* from, std::size_t bytes) {
  static_assert(kCellBytes <= 32);
  if (bytes > 16) return copy_ends<16>(to, from, bytes);
  if (bytes > 8) return copy_ends<8>(to, from, bytes);
  if (bytes >= 4) return copy_ends<4>(to, from, bytes);
  if (bytes >= 2) return copy_ends<2>(to, from, bytes);
  if (bytes == 1) *to = *from;
}

}  // namespace

Channel::Channel(Link& link, transport::ChannelId id)
    : link_(link), pool_(link.endpoint().pool), id_(id), outbound_(&link.make_outbound(id)) {}

Channel::~Channel() {
  cancel();
  // The sender takes back the slots of unreleased messages, and this one is in this rank's pool.
  if (held_is_reused_) release();
  // A slot that a loan was read into is this rank's; one that the sender filled stays with the
  // ring.
  if (held_ && next_inbound().is_loan() && !refused()) release_held();
  // Of two ends that close at once, at least one sees that the other has.
  outbound_->sender_closed.exchange(1);
  if (inbound_ == nullptr) inbound_ = link_.find_inbound(id_, inbound_list_version_);
  if (inbound_ != nullptr) {
    // A peer that closed first may have done so before this end's ring was there to be marked.
    if (inbound_->sender_closed.load() != 0) outbound_->close_receiver(id_);
    inbound_->close_receiver(id_);
  }
  link_.retire_outbound(*outbound_, sent_);
}

bool Channel::writable(std::size_t bytes) {
  const std::uint32_t limit = bytes > kLargestDeeplyQueued ? transport::kMinCredit : kRingCells;
  if (sent_ - known_released_ < limit) [[likely]] {
    return true;
  }
  known_released_ = outbound_->released.load(std::memory_order_acquire);
  return sent_ - known_released_ < limit;
}

bool Channel::worth_lending(std::size_t bytes) const {
  return bytes >= kSmallestLoan && link_.takes_loans();
}

std::optional<RegionPlace> Channel::place_to_share(const std::byte* data, std::size_t bytes) const {
  if (bytes < kSmallestRegionLoan || !link_.takes_region_loans()) return std::nullopt;
  return link_.endpoint().heap.locate(data, bytes);
}

std::byte* Channel::reserve(std::size_t bytes, const std::byte* resting) {
  if (bytes <= kCellBytes) return next_outbound().payload.data();
  if (resting != nullptr && (worth_lending(bytes) || place_to_share(resting, bytes)))
    return nullptr;
  drop_reservation();
  reserved_ = pool_.take(bytes);
  reserved_bytes_ = bytes;
  link_.endpoint().reserver = this;
  return reserved_.data;
}

void Channel::send(const transport::Envelope& envelope, const std::byte* data, std::size_t bytes,
                   bool lent) {
  Cell& cell = next_outbound();
  if (bytes > kCellBytes) {
    carry_out_of_cell(cell, data, bytes, lent);
  } else {
    if (data != cell.payload.data()) copy_tiny(cell.payload.data(), data, bytes);
    cell.set_shape(bytes, Carriage::in_cell);
  }
  copy_by_words(cell.envelope, envelope);
  cell.sequence.store(static_cast<std::uint32_t>(++sent_), std::memory_order_release);
  claim_line(&next_outbound());
  link_.wake_peer();
}

[[gnu::noinline]] void Channel::carry_out_of_cell(Cell& cell, const std::byte* data,
                                                  std::size_t bytes, bool lent) {
  Channel* reserver = data == reserved_.data ? this : link_.endpoint().reserver;
  const bool in_slot = reserver != nullptr && data == reserver->reserved_.data &&
                       size_class(bytes) == size_class(reserver->reserved_bytes_) &&
                       link_.can_reach(reserver->reserved_);
  Carriage carriage = Carriage::slot;
  if (in_slot && reserver == this) {
    if (std::exchange(reserved_is_shared_, false)) carriage = Carriage::shared_slot;
    cell.slot = std::exchange(reserved_, {}).name;
  } else if (in_slot) {
    // The reserver's own message counts as one reader from the start, and is sent last.
    std::atomic<std::uint32_t>& readers = reserver->reserved_.header().readers;
    if (!std::exchange(reserver->reserved_is_shared_, true)) {
      readers.store(2, std::memory_order_relaxed);
    } else {
      readers.fetch_add(1, std::memory_order_relaxed);
    }
    carriage = Carriage::shared_slot;
    cell.slot = reserver->reserved_.name;
  } else if (const auto place = lent ? place_to_share(data, bytes) : std::nullopt) {
    lend(cell, data);
    carriage = Carriage::region_loan;
    cell.loan.place = *place;
  } else if (lent && worth_lending(bytes)) {
    lend(cell, data);
    carriage = Carriage::loan;
  } else {
    cell.slot = stage(data, bytes).name;
  }
  cell.set_shape(bytes, carriage);
  drop_reservation();
}

void Channel::lend(Cell& cell, const std::byte* data) {
  if (!lending_) link_.endpoint().lenders.push_back(this);
  lending_ = true;
  last_loan_ = sent_ + 1;
  cell.loan.address = reinterpret_cast<std::uintptr_t>(data);
}

Slot Channel::stage(const std::byte* data, std::size_t bytes) {
  Slot slot = pool_.take(bytes);
  if (!link_.can_reach(slot)) {
    pool_.recycle(slot, bytes);
    slot = pool_.take_own(bytes);
  }
  std::memcpy(slot.data, data, bytes);
  return slot;
}

void Channel::drop_reservation() noexcept {
  if (link_.endpoint().reserver == this) link_.endpoint().reserver = nullptr;
  if (!reserved_) return;
  pool_.let_go(std::exchange(reserved_, {}), reserved_bytes_,
               std::exchange(reserved_is_shared_, false));
}

bool Channel::flushed() {
  if (!lending_) [[likely]] {
    return true;
  }
  restage_refused_loan();
  known_released_ = outbound_->released.load(std::memory_order_acquire);
  if (known_released_ < last_loan_) return false;
  end_loans();
  return true;
}

void Channel::end_loans() noexcept {
  lending_ = false;
  std::erase(link_.endpoint().lenders, this);
}

bool Channel::restage_refused_loan() {
  const std::uint64_t refusal = outbound_->refused.load(std::memory_order_acquire);
  if (refusal == outbound_->restaged.load(std::memory_order_relaxed)) return false;
  const Cell& cell = outbound_->cells[(refusal - 1) % kRingCells];
  link_.stop_lending(cell.carriage());
  outbound_->restaged_slot =
      stage(reinterpret_cast<const std::byte*>(cell.loan.address), cell.bytes()).name;
  outbound_->restaged.store(refusal, std::memory_order_release);
  link_.wake_peer();
  return true;
}

const transport::Message* Channel::poll() {
  if (inbound_ == nullptr) [[unlikely]] {
    inbound_ = link_.find_inbound(id_, inbound_list_version_);
    if (inbound_ == nullptr) return nullptr;
  }
  const Cell& cell = next_inbound();
  const auto expected = static_cast<std::uint32_t>(received_ + 1);
  if (cell.sequence.load(std::memory_order_acquire) != expected) return nullptr;
  message_.envelope = cell.envelope;
  message_.bytes = cell.bytes();
  if (cell.shape > kCellBytes) return poll_out_of_cell(cell);
  message_.data = cell.payload.data();
  return &message_;
}

[[gnu::noinline]] const transport::Message* Channel::poll_out_of_cell(const Cell& cell) {
  if (cell.is_loan() && message_.bytes <= transport::kMaxMessageBytes) {
    // Once refused, the payload comes in a slot, even if the region could be mapped by now.
    if (cell.carriage() == Carriage::region_loan && message_.data == nullptr && !refused()) {
      message_.data = held_.data = link_.regions().find(cell.loan.place, message_.bytes, region_);
      message_.borrowed = message_.data != nullptr;
    }
    return &message_;
  }
  held_ = pool_.find(cell.slot, message_.bytes);
  if (!held_) {
    link_.mark_broken();
    return nullptr;
  }
  held_is_shared_ = cell.carriage() == Carriage::shared_slot;
  message_.data = held_.data;
  return &message_;
}

bool Channel::refused() const {
  return inbound_->refused.load(std::memory_order_relaxed) == received_ + 1;
}

// The owner may have given up and reused its buffer while it was read. A read-modify-write keeps
// this check behind the reads.
bool Channel::revoked() {
  return inbound_->loans_revoked.fetch_or(0, std::memory_order_acq_rel) != 0;
}

bool Channel::intact() { return !message_.borrowed || !revoked(); }

const std::byte* Channel::fetch(std::byte* landing) {
  if (message_.data != nullptr) return message_.data;
  const std::uint64_t refusal = received_ + 1;
  if (refused()) {
    if (inbound_->restaged.load(std::memory_order_acquire) != refusal) return nullptr;
    held_ = pool_.find(inbound_->restaged_slot, message_.bytes);
    if (!held_) link_.mark_broken();
    return message_.data = held_.data;
  }
  if (inbound_->loans_revoked.load(std::memory_order_relaxed) != 0) return nullptr;

  if (landing == nullptr) {
    held_ = pool_.take(message_.bytes);
    landing = held_.data;
  }
  const bool read = link_.read_loan(next_inbound().loan.address, landing, message_.bytes);
  const bool cancelled = revoked();
  if (read && !cancelled) return message_.data = landing;
  release_held();
  if (!cancelled) {
    inbound_->refused.store(refusal, std::memory_order_release);
    link_.wake_peer();
  }
  return nullptr;
}

bool Channel::reuse() {
  if (!held_ || held_is_shared_ || message_.borrowed) return false;
  if (!std::exchange(held_is_reused_, true)) pool_.put_on_top(held_, message_.bytes);
  return true;
}

void Channel::release() {
  if (held_) release_held();
  message_.data = nullptr;
  inbound_->released.store(++received_, std::memory_order_release);
  link_.wake_peer();
}

void Channel::release_held() noexcept {
  const Slot slot = std::exchange(held_, {});
  if (!slot || std::exchange(message_.borrowed, false)) return;
  if (std::exchange(held_is_reused_, false)) return;
  pool_.let_go(slot, message_.bytes, std::exchange(held_is_shared_, false));
}

void Channel::cancel() noexcept {
  drop_reservation();
  if (!lending_) return;
  outbound_->loans_revoked.exchange(1, std::memory_order_acq_rel);
  end_loans();
}

}  // namespace ringfold::detail::shm
