#pragma once

#include <bit>
#include <cstdint>
#include <string>

#include "ringfold/transport.hpp"
#include "ringfold/types.hpp"

namespace ringfold::detail {

// What a rank believes the present call to be. Every message carries its sender's, so ranks that
// disagree find out from the first message between them, with no extra round trip.
struct Signature {
  // Counts the group's calls from 1.
  std::uint64_t number = 0;
  std::uint64_t count = 0;
  DataType type{};
  Op op{};
  // An index into algorithms().
  std::uint8_t algorithm = 0;
  std::uint8_t unused[5]{};

  transport::Envelope envelope() const { return std::bit_cast<transport::Envelope>(*this); }
  static Signature from(const transport::Envelope& envelope) {
    return std::bit_cast<Signature>(envelope);
  }
};

// "call 3 (all_reduce)".
std::string describe(const Signature& call);

// Throws ErrorCode::mismatch, naming the first thing that differs and both of its values.
[[noreturn]] void fail_mismatch(int peer, const Signature& theirs, int self, const Signature& ours,
                                std::string_view group);

}  // namespace ringfold::detail
