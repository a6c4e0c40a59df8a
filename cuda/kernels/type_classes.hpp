// Element types that share their device code. A kernel that reduces is compiled once per class.
#pragma once

#include <cstddef>
#include <tuple>

#include "ringfold/types.hpp"

namespace ringfold::detail::device {

// An integer's sign is a matter for run time.
struct Integer8Class;
struct Integer16Class;
struct Integer32Class;
struct Integer64Class;
struct Float16Class;
struct BFloat16Class;
struct Float32Class;
struct Float64Class;
struct BooleanClass;

using TypeClasses =
    std::tuple<Integer8Class, Integer16Class, Integer32Class, Integer64Class, Float16Class,
               BFloat16Class, Float32Class, Float64Class, BooleanClass>;

inline constexpr std::size_t kTypeClassCount = std::tuple_size_v<TypeClasses>;

template <std::size_t kIndex>
using TypeClass = std::tuple_element_t<kIndex, TypeClasses>;

// Every class copies. This one has the least code besides.
inline constexpr std::size_t kCopyingClass = 8;

// The index of the class that serves `type`.
constexpr std::size_t class_of(DataType type) noexcept {
  switch (type) {
    case DataType::int8:
    case DataType::uint8: return 0;
    case DataType::int16:
    case DataType::uint16: return 1;
    case DataType::int32:
    case DataType::uint32: return 2;
    case DataType::int64:
    case DataType::uint64: return 3;
    case DataType::float16: return 4;
    case DataType::bfloat16: return 5;
    case DataType::float32: return 6;
    case DataType::float64: return 7;
    case DataType::boolean: return 8;
    case DataType::opaque: break;
  }
  return kCopyingClass;
}

}  // namespace ringfold::detail::device
