#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "plan/collective.hpp"
#include "ringfold/error.hpp"
#include "ringfold/transport.hpp"
#include "ringfold/types.hpp"

namespace ringfold::detail {

// What a rank believes the present call to be. Every message carries its sender's, so ranks that
// disagree find out from the first message between them, with no extra round trip.
// It is packed by shifts: fields stored narrow and loaded wide would stall every small call.
class Signature {
 public:
  struct Kind {
    Collective collective;
    bool uneven;
    DataType type;
    std::uint32_t element_bytes;
    Op op;
    int root;
    std::uint8_t algorithm;
  };

  Signature() = default;
  explicit Signature(const transport::Envelope& envelope) : words_(envelope) {}
  Signature(std::uint64_t count, const Kind& kind)
      : words_{0, count,
               at(0, kind.algorithm) | at(8, kind.collective) | at(14, kind.uneven) |
                   at(16, kind.root) | elements_of(kind)} {}

  // Counts the group's calls from 1, and its device calls from kOnDevice + 1.
  static constexpr std::uint64_t kOnDevice = std::uint64_t{1} << 62;
  bool on_device() const { return words_[0] >= kOnDevice; }
  std::uint64_t number() const {
    return on_device() ? words_[0] : (words_[0] + kCallsToWrap) & kNumberMask;
  }
  void set_device_number(std::uint64_t number) { words_[0] = kOnDevice + number; }

  // A host call's number travels with a digest of the calls before it, so that ranks which only
  // sent, and disagreed unnoticed, find out from any later message.
  static std::uint64_t ticket_of(std::uint64_t number, std::uint64_t history) {
    return ((number - kCallsToWrap) & kNumberMask) | history >> (kNumberBits + 2) << kNumberBits;
  }
  std::uint64_t ticket() const { return words_[0]; }
  void set_ticket(std::uint64_t ticket) { words_[0] = ticket; }

  // Whether both are host calls, and this is the earlier.
  bool precedes(const Signature& other) const {
    return !on_device() && !other.on_device() &&
           ((words_[0] - other.words_[0]) & kNumberMask) > kNumberMask / 2;
  }

  // Of the buffer, or of one share. In an uneven call it is a hash of the counts where all ranks
  // know them, and otherwise the count of the share that the message is from.
  std::uint64_t count() const { return words_[1]; }
  void set_count(std::uint64_t count) { words_[1] = count; }

  // An index into algorithms().
  std::uint8_t algorithm() const { return static_cast<std::uint8_t>(field(0, 8)); }
  void set_algorithm(std::uint8_t index) { words_[2] = (words_[2] >> 8 << 8) | index; }

  Collective collective() const { return static_cast<Collective>(field(8, 6)); }
  bool uneven() const { return field(14, 1) != 0; }
  int root() const { return field(16, 16); }
  DataType type() const {
    return opaque() ? DataType::opaque : static_cast<DataType>(field(32, 8));
  }
  Op op() const { return opaque() ? Op::sum : static_cast<Op>(field(40, 8)); }
  std::size_t element_bytes() const { return opaque() ? words_[2] >> 32 : size_of(type()); }

  // An uneven call in which only the two ends of a message know its share's count.
  bool counts_by_pair() const { return uneven() && collective() >= Collective::gather; }

  // Without what rightly differs between the ranks of one call.
  Signature shared() const {
    return Signature(transport::Envelope{words_[0], counts_by_pair() ? 0 : words_[1], words_[2]});
  }
  bool same_arguments(const Signature& other) const {
    return words_[1] == other.words_[1] && words_[2] == other.words_[2];
  }

  const transport::Envelope& envelope() const { return words_; }

  bool matches(const transport::Envelope& other) const {
    return ((words_[0] ^ other[0]) | (words_[1] ^ other[1]) | (words_[2] ^ other[2])) == 0;
  }

 private:
  static constexpr int kNumberBits = 46;
  static constexpr std::uint64_t kNumberMask = (std::uint64_t{1} << kNumberBits) - 1;
  // Every longer job crosses the wrap, so a fault there cannot hide.
  static constexpr std::uint64_t kCallsToWrap = 1000;

  template <typename T>
  static std::uint64_t at(int bit, T value) {
    return static_cast<std::uint64_t>(value) << bit;
  }
  // Only an opaque element has a size of its own, and it has no operation, so they share 32 bits.
  static std::uint64_t elements_of(const Kind& kind) {
    return kind.type == DataType::opaque ? at(15, 1) | at(32, kind.element_bytes)
                                         : at(32, kind.type) | at(40, kind.op);
  }
  bool opaque() const { return field(15, 1) != 0; }
  int field(int bit, int width) const {
    return static_cast<int>(words_[2] >> bit & ((1U << width) - 1));
  }

  transport::Envelope words_{};
};

// "call 3 (all_reduce)", or "device call 3 (all_reduce)".
std::string describe(const Signature& call);

// "all_reduce of 100 float32, sum, by ring".
std::string describe_arguments(const Signature& call);

// Blames `peer`, naming the first thing that differs and both of its values.
Error describe_mismatch(int peer, const Signature& theirs, int self, const Signature& ours,
                        std::string_view group);

// Two ranks differ. Which of them is to blame is for an inquest to say.
struct Disagreement : Error {
  Disagreement(const Error& error, int other, const Signature& own_call,
               const std::optional<Signature>& their_call, std::vector<int> fitting = {})
      : Error(error), peer(other), ours(own_call), theirs(their_call), allies(std::move(fitting)) {}

  // A world rank.
  int peer;
  Signature ours;
  // If a message of the peer's showed it.
  std::optional<Signature> theirs;
  // Ranks whose messages have fitted the call.
  std::vector<int> allies;
};

// Throws a Disagreement.
[[noreturn]] void fail_mismatch(int peer, const Signature& theirs, int self, const Signature& ours,
                                std::string_view group, std::vector<int> allies = {});

}  // namespace ringfold::detail
