// The spellings of the public enums.

#include "ringfold/error.hpp"
#include "ringfold/types.hpp"

namespace ringfold {
namespace {

template <typename Enum, std::size_t kCount>
std::string_view pick(const std::string_view (&names)[kCount], Enum value) {
  const auto index = static_cast<std::size_t>(value);
  return index < kCount ? names[index] : "invalid";
}

}  // namespace

std::string_view to_string(ErrorCode code) noexcept {
  static constexpr std::string_view kNames[] = {
      "invalid",     "invalid_argument", "invalid_setting", "unsupported",   "mismatch", "timeout",
      "peer_failed", "aborted",          "system",          "out_of_memory", "internal"};
  return pick(kNames, code);
}

std::string_view to_string(DataType type) noexcept {
  static constexpr std::string_view kNames[] = {
      "int8",   "uint8",   "int16",    "uint16",  "int32",   "uint32", "int64",
      "uint64", "float16", "bfloat16", "float32", "float64", "bool",   "opaque"};
  static_assert(std::size(kNames) == std::size(kDataTypes) + 1);
  return pick(kNames, type);
}

std::string_view to_string(Op op) noexcept {
  static constexpr std::string_view kNames[] = {"sum",
                                                "product",
                                                "min",
                                                "max",
                                                "average",
                                                "bit_and",
                                                "bit_or",
                                                "bit_xor",
                                                "truncated_average",
                                                "premultiplied_sum"};
  static_assert(std::size(kNames) == std::size(kOps));
  return pick(kNames, op);
}

}  // namespace ringfold
