// MPI's predefined datatypes and operations, in ringfold's terms.
#pragma once

#include <array>
#include <cstdint>

#include "adapters/mpi/hash.hpp"
#include "adapters/mpi/library.hpp"
#include "ringfold/types.hpp"

namespace ringfold::detail::dropin {

// One whose bytes have no holes.
struct PredefinedType {
  MPI_Datatype handle{};
  std::uint8_t bytes = 0;
  // It is `parts` of these side by side: two for a complex number.
  DataType element = DataType::opaque;
  std::uint8_t parts = 1;
  // The operations that MPI allows on it and ringfold computes exactly, as PredefinedOp::bit.
  std::uint16_t operations = 0;
};

struct PredefinedOp {
  MPI_Op handle{};
  std::uint16_t bit = 0;
  Op op = Op::sum;
};

// MPI_LAND, MPI_LOR and MPI_LXOR on C's integers are bitwise once each value is 0 or 1. A type that
// needs this step has the bit kNeedsTruthValues.
inline constexpr std::uint16_t kLogical = 1 << 0;
inline constexpr std::uint16_t kNeedsTruthValues = 1 << 1;

class Predefined {
 public:
  // Once MPI is running, and before the rest.
  void fill();

  // Both give null for any other handle.
  const PredefinedType* find_type(MPI_Datatype handle) const {
    const PredefinedType& type = types_[place_for(handle)];
    return type.bytes != 0 ? &type : nullptr;
  }
  const PredefinedOp* find_op(MPI_Op handle) const {
    for (const PredefinedOp& op : ops_) {
      if (op.handle == handle) return &op;
    }
    return nullptr;
  }

 private:
  static constexpr int kBits = 8;

  std::size_t place_for(MPI_Datatype handle) const {
    std::size_t place = place_of<kBits>(handle);
    while (types_[place].handle != handle && types_[place].bytes != 0) {
      place = (place + 1) % types_.size();
    }
    return place;
  }

  std::array<PredefinedType, 1 << kBits> types_;
  std::array<PredefinedOp, 10> ops_;
};

[[gnu::visibility("hidden")]] extern Predefined predefined;

}  // namespace ringfold::detail::dropin
