#include "engine/device_transfers.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "engine/transfer.hpp"
#include "ringfold/communicator.hpp"

namespace ringfold::detail {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::invalid_argument;

// No collective's number has this bit.
constexpr std::uint64_t kTransferBit = std::uint64_t{1} << 63;

transport::Envelope envelope_of(const Label& label) {
  return {kTransferBit | static_cast<std::uint32_t>(label.tag), label.count,
          std::uint64_t{label.element_bytes} << 32 | static_cast<std::uint8_t>(label.type)};
}

device::Move move_of(const TransferArguments& transfer) {
  if (transfer.peer == kAnySource || transfer.label.tag == kAnyTag) {
    fail(kInvalid, "a device receive must name its source and its tag");
  }
  return {.from = transfer.sends ? transfer.data : nullptr,
          .to = transfer.sends ? nullptr : transfer.data,
          .bytes = transfer.label.bytes(),
          .peer = transfer.peer,
          .envelope = envelope_of(transfer.label)};
}

}  // namespace

std::vector<device::Move> moves_for(std::span<const TransferArguments> transfers, int rank) {
  if (transfers.size() > device::kMaxMoves) {
    fail(kInvalid, "the exchange has {} sends and receives, but a device takes at most {}",
         transfers.size(), device::kMaxMoves);
  }
  std::vector<device::Move> moves;
  std::vector<device::Move> own_sends;
  std::vector<device::Move> own_receives;
  for (const TransferArguments& transfer : transfers) {
    (transfer.peer != rank ? moves
     : transfer.sends      ? own_sends
                           : own_receives)
        .push_back(move_of(transfer));
  }
  if (own_sends.size() != own_receives.size()) {
    fail(kInvalid,
         "on a device, a rank's sends to itself and its receives from itself must be in one "
         "exchange, but this call has {} and {}",
         own_sends.size(), own_receives.size());
  }
  for (std::size_t i = 0; i < own_sends.size(); ++i) {
    if (own_sends[i].envelope != own_receives[i].envelope) {
      fail(kInvalid, "this rank sends itself {}, but expects {}",
           describe_transfer(own_sends[i].envelope), describe_transfer(own_receives[i].envelope));
    }
    moves.push_back(own_sends[i]);
    moves.back().to = own_receives[i].to;
  }
  return moves;
}

bool is_transfer(const transport::Envelope& envelope) { return (envelope[0] & kTransferBit) != 0; }

std::string describe_transfer(const transport::Envelope& envelope) {
  const auto type = static_cast<DataType>(envelope[2]);
  const std::string kind = type == DataType::opaque ? fmt::format("{}-byte", envelope[2] >> 32)
                                                    : std::string(to_string(type));
  return fmt::format("{} {} elements with tag {}", envelope[1], kind, envelope[0] & ~kTransferBit);
}

}  // namespace ringfold::detail
