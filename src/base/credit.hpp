// How the transports that count credit in bytes keep the promise of transport::kMinCredit.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "ringfold/transport.hpp"

namespace ringfold::detail {

// A peer cannot add a channel to a link that has this many.
inline constexpr std::size_t kMostChannels = std::size_t{1} << 18;

// A receiver keeps up to this much credit back, in the hope of a message that it can ride on.
inline constexpr std::uint32_t kCreditBatch = transport::kMaxMessageBytes;

// The promised credit is there even if a batch is never returned, so a receiver needs no timer.
inline constexpr std::uint32_t kWindow =
    transport::kMinCredit * transport::kMaxMessageBytes + kCreditBatch;

// The credit that a message takes. The minimum bounds the length of queues.
constexpr std::uint32_t charge(std::size_t bytes) {
  return static_cast<std::uint32_t>(std::max<std::size_t>(bytes, 1024));
}

}  // namespace ringfold::detail
