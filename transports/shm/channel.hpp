#pragma once

#include "ringfold/transport.hpp"
#include "transports/shm/link.hpp"

namespace ringfold::detail::shm {

// A pair of single-producer rings, one made by each end.
class Channel final : public transport::Channel {
 public:
  Channel(Link& link, transport::ChannelId id);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel() override;

  bool writable(std::size_t bytes) override;
  std::byte* reserve(std::size_t bytes, const std::byte* resting) override;
  void send(const transport::Envelope& envelope, const std::byte* data, std::size_t bytes,
            bool lent) override;
  bool flushed() override;

  const transport::Message* poll() override;
  const std::byte* fetch(std::byte* landing) override;
  bool intact() override;
  bool reuse() override;
  void release() override;

  void cancel() noexcept override;

  // If the peer could not read a loan, copies it to a slot. Returns whether it did.
  bool restage_refused_loan();

 private:
  Cell& next_outbound() const { return outbound_->cells[sent_ % kRingCells]; }
  Cell& next_inbound() const { return inbound_->cells[received_ % kRingCells]; }
  bool worth_lending(std::size_t bytes) const;
  std::optional<RegionPlace> place_to_share(const std::byte* data, std::size_t bytes) const;
  void lend(Cell& cell, const std::byte* data);
  void carry_out_of_cell(Cell& cell, const std::byte* data, std::size_t bytes, bool lent);
  Slot stage(const std::byte* data, std::size_t bytes);
  void drop_reservation() noexcept;
  void end_loans() noexcept;
  const transport::Message* poll_out_of_cell(const Cell& cell);
  bool refused() const;
  bool revoked();
  void release_held() noexcept;

  Link& link_;
  SlotPool& pool_;
  transport::ChannelId id_;

  Ring* outbound_;
  std::uint64_t sent_ = kFirstCount;
  // The peer's count of released messages when last seen. Looking costs a cache miss.
  std::uint64_t known_released_ = kFirstCount;
  Slot reserved_;
  std::size_t reserved_bytes_ = 0;
  bool reserved_is_shared_ = false;
  bool lending_ = false;
  std::uint64_t last_loan_ = 0;

  Ring* inbound_ = nullptr;
  std::uint64_t inbound_list_version_ = 0;
  std::uint64_t received_ = kFirstCount;
  transport::Message message_;
  // Holds the polled message's payload, if a slot does. For a borrowed one only `data` is set.
  Slot held_;
  bool held_is_shared_ = false;
  // The pool has it already.
  bool held_is_reused_ = false;
  // Of the latest borrowed message.
  std::shared_ptr<const Region> region_;
};

}  // namespace ringfold::detail::shm
