#pragma once

#include <cstdint>
#include <string>

#include "ringfold/transport.hpp"
#include "ringfold/types.hpp"

namespace ringfold::detail {

// What a rank believes the present call to be. Every message carries its sender's, so ranks that
// disagree find out from the first message between them, with no extra round trip.
// It is packed by shifts: fields stored narrow and loaded wide would stall every small call.
class Signature {
 public:
  Signature() = default;
  explicit Signature(const transport::Envelope& envelope) : words_(envelope) {}
  Signature(std::uint64_t number, std::uint64_t count, DataType type, Op op, std::uint8_t algorithm)
      : words_{number, count, at(0, type) | at(1, op) | at(2, algorithm)} {}

  // Counts the group's calls from 1.
  std::uint64_t number() const { return words_[0]; }
  void set_number(std::uint64_t number) { words_[0] = number; }
  std::uint64_t count() const { return words_[1]; }
  DataType type() const { return field<DataType>(0); }
  Op op() const { return field<Op>(1); }
  // An index into algorithms().
  std::uint8_t algorithm() const { return field<std::uint8_t>(2); }

  const transport::Envelope& envelope() const { return words_; }

  bool matches(const transport::Envelope& other) const {
    return ((words_[0] ^ other[0]) | (words_[1] ^ other[1]) | (words_[2] ^ other[2])) == 0;
  }

 private:
  template <typename T>
  static std::uint64_t at(int byte, T value) {
    return static_cast<std::uint64_t>(value) << 8 * byte;
  }
  template <typename T>
  T field(int byte) const {
    return static_cast<T>(words_[2] >> 8 * byte);
  }

  transport::Envelope words_{};
};

// "call 3 (all_reduce)".
std::string describe(const Signature& call);

// Throws ErrorCode::mismatch, naming the first thing that differs and both of its values.
[[noreturn]] void fail_mismatch(int peer, const Signature& theirs, int self, const Signature& ours,
                                std::string_view group);

}  // namespace ringfold::detail
