// Element types, reduction operations, and typed views of the caller's memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <span>
#include <string_view>
#include <type_traits>

#include "ringfold/export.h"

namespace ringfold {

// The values of both enums equal those of the C ABI. Later releases may add to their ends.
enum class DataType : std::uint8_t {
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  boolean,  // One byte. Any value but 0 is true; a reduction gives 0 or 1.
  opaque,   // Anything else, for the calls that only copy.
};

// docs/numerics.md states what each operation computes.
enum class Op : std::uint8_t {
  sum,
  product,
  min,
  max,
  average,  // Floating-point types only.
  bit_and,  // These three are for integer types and bool.
  bit_or,
  bit_xor,
  truncated_average,  // Integer types only: the wrapped sum over N, rounded towards zero.
  premultiplied_sum,  // Not for bool. See Reduction.
};

// The types that can be reduced.
inline constexpr DataType kDataTypes[] = {
    DataType::int8,    DataType::uint8,   DataType::int16,  DataType::uint16,  DataType::int32,
    DataType::uint32,  DataType::int64,   DataType::uint64, DataType::float16, DataType::bfloat16,
    DataType::float32, DataType::float64, DataType::boolean};

inline constexpr Op kOps[] = {Op::sum,
                              Op::product,
                              Op::min,
                              Op::max,
                              Op::average,
                              Op::bit_and,
                              Op::bit_or,
                              Op::bit_xor,
                              Op::truncated_average,
                              Op::premultiplied_sum};

// The enumerator's own spelling, or "invalid".
RINGFOLD_API std::string_view to_string(DataType type) noexcept;
RINGFOLD_API std::string_view to_string(Op op) noexcept;

// Bytes in one element; 1 for opaque, and 0 for a value outside the enum.
constexpr std::size_t size_of(DataType type) noexcept {
  // One hexadecimal digit a type, from the right.
  constexpr std::uint64_t kSizes = 0x11'8422'8844'2211;
  return type <= DataType::opaque ? kSizes >> 4 * static_cast<int>(type) & 0xf : 0;
}

constexpr bool is_floating(DataType type) noexcept {
  return type == DataType::float16 || type == DataType::bfloat16 || type == DataType::float32 ||
         type == DataType::float64;
}

// Whether `op` is defined on `type`.
constexpr bool supports(DataType type, Op op) noexcept {
  if (size_of(type) == 0 || type == DataType::opaque) return false;
  switch (op) {
    case Op::sum:
    case Op::product:
    case Op::min:
    case Op::max: return true;
    case Op::average: return is_floating(type);
    case Op::bit_and:
    case Op::bit_or:
    case Op::bit_xor: return !is_floating(type);
    case Op::truncated_average: return !is_floating(type) && type != DataType::boolean;
    case Op::premultiplied_sum: return type != DataType::boolean;
  }
  return false;
}

// An operation, with the factor that a pre-multiplied sum needs. An Op converts to one.
struct Reduction {
  constexpr Reduction(Op operation = Op::sum) noexcept : op(operation) {}

  Op op;
  double factor = 1;
};

// Each rank multiplies its input by its own factor, and the products are summed. For an integer
// type the factor must be a whole number.
constexpr Reduction premultiplied_sum(double factor) noexcept {
  Reduction reduction(Op::premultiplied_sum);
  reduction.factor = factor;
  return reduction;
}

// Storage for the two 16-bit floating-point formats. They have no arithmetic of their own.
struct Float16 {
  std::uint16_t bits;
};
struct BFloat16 {
  std::uint16_t bits;
};

template <typename T>
concept Element = std::is_trivially_copyable_v<T>;

template <Element T>
constexpr DataType data_type_of() noexcept {
  if (std::is_same_v<T, bool>) return DataType::boolean;
  if (std::is_same_v<T, Float16>) return DataType::float16;
  if (std::is_same_v<T, BFloat16>) return DataType::bfloat16;
  if (std::is_same_v<T, float>) return DataType::float32;
  if (std::is_same_v<T, double>) return DataType::float64;
  if (!std::is_integral_v<T> || sizeof(T) > 8) return DataType::opaque;
  constexpr bool kSigned = std::is_signed_v<T>;
  if (sizeof(T) == 1) return kSigned ? DataType::int8 : DataType::uint8;
  if (sizeof(T) == 2) return kSigned ? DataType::int16 : DataType::uint16;
  if (sizeof(T) == 4) return kSigned ? DataType::int32 : DataType::uint32;
  return kSigned ? DataType::int64 : DataType::uint64;
}

// `count` elements of `type` at `data`, at any alignment. It owns nothing. A span, or a vector or
// array that outlives the statement, converts to one.
template <typename Void>
struct BasicBuffer {
  Void* data = nullptr;
  std::size_t count = 0;
  DataType type = DataType::uint8;
  // size_of(type), unless the type is opaque.
  std::uint32_t element_bytes = 1;

  constexpr BasicBuffer() noexcept = default;
  constexpr BasicBuffer(Void* first, std::size_t elements, DataType element_type) noexcept
      : BasicBuffer(first, elements, element_type,
                    static_cast<std::uint32_t>(size_of(element_type))) {}
  constexpr BasicBuffer(Void* first, std::size_t elements, DataType element_type,
                        std::uint32_t bytes_each) noexcept
      : data(first), count(elements), type(element_type), element_bytes(bytes_each) {}

  template <typename Range,
            typename T = std::remove_pointer_t<decltype(std::data(std::declval<Range&>()))>>
  requires Element<std::remove_const_t<T>> && std::is_convertible_v<T*, Void*> &&
      std::ranges::borrowed_range<Range>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): constrained to ranges
  constexpr BasicBuffer(Range&& range) noexcept
      : BasicBuffer(std::data(range), std::size(range), data_type_of<std::remove_const_t<T>>(),
                    sizeof(T)) {}

  template <typename Other>
  requires std::is_convertible_v<Other*, Void*>
  constexpr BasicBuffer(const BasicBuffer<Other>& other) noexcept
      : BasicBuffer(other.data, other.count, other.type, other.element_bytes) {}
};

using Buffer = BasicBuffer<void>;
using ConstBuffer = BasicBuffer<const void>;

}  // namespace ringfold
