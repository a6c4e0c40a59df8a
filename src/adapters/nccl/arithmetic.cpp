#include "arithmetic.hpp"

#include <cstring>

namespace ringfold::detail::nccl {
namespace {

DataType reducible_type_of(ncclDataType_t type) {
  const DataType ours = type_of(type);
  if (ours == DataType::opaque)
    fail(ncclInvalidArgument,
         "ringfold can copy the 8-bit floating-point types, but not reduce them");
  return ours;
}

Reduction average_of(DataType type, int ranks) {
  if (!is_floating(type)) return Op::truncated_average;
  // Scaled first, as NCCL does: a partial sum in so narrow a range could overflow.
  return type == DataType::float16 ? premultiplied_sum(1.0 / ranks) : Op::average;
}

template <typename T>
T read(const void* scalar) {
  T value;
  std::memcpy(&value, scalar, sizeof value);
  return value;
}

// Products wrap, so an unsigned factor does the same as the signed one with its bits.
double wide_factor(std::int64_t factor) {
  constexpr std::int64_t kLargestExact = std::int64_t{1} << 53;
  if (factor > kLargestExact || factor < -kLargestExact) {
    fail(ncclInvalidArgument,
         "the scalar, read as signed, is {}; ringfold multiplies by at most 2^53 in magnitude",
         factor);
  }
  return static_cast<double>(factor);
}

double factor_of(const void* scalar, DataType type) {
  switch (type) {
    case DataType::int8: return read<std::int8_t>(scalar);
    case DataType::uint8: return read<std::uint8_t>(scalar);
    case DataType::int32: return read<std::int32_t>(scalar);
    case DataType::uint32: return read<std::uint32_t>(scalar);
    case DataType::float16: return __half2float(read<__half_raw>(scalar));
    case DataType::bfloat16: return __bfloat162float(read<__nv_bfloat16_raw>(scalar));
    case DataType::float32: return read<float>(scalar);
    case DataType::float64: return read<double>(scalar);
    default: return wide_factor(read<std::int64_t>(scalar));
  }
}

}  // namespace

DataType type_of(ncclDataType_t type) {
  using enum DataType;
  constexpr DataType kTypes[] = {int8,    uint8,   int32,   uint32,   int64,  uint64,
                                 float16, float32, float64, bfloat16, opaque, opaque};
  static_assert(std::size(kTypes) == ncclFloat8e5m2 + 1);
  const auto index = static_cast<unsigned>(type);
  if (index >= std::size(kTypes))
    fail(ncclInvalidArgument, "{} is not a data type", static_cast<int>(index));
  return kTypes[index];
}

Reduction reduction_of(ncclRedOp_t op, ncclDataType_t type, const Comm& comm, int ranks) {
  const DataType ours = reducible_type_of(type);
  if (op == ncclSum) return Op::sum;
  if (op == ncclProd) return Op::product;
  if (op == ncclMax) return Op::max;
  if (op == ncclMin) return Op::min;
  if (op == ncclAvg) return average_of(ours, ranks);
  const Premultiplier premultiplier = comm.find_operator(op);
  if (premultiplier.type != type) {
    fail(ncclInvalidArgument, "the operator was created for {}, but the call is for {}",
         to_string(type_of(premultiplier.type)), to_string(ours));
  }
  return premultiplied_sum(premultiplier.factor);
}

}  // namespace ringfold::detail::nccl

using namespace ringfold::detail::nccl;

ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t* op, void* scalar, ncclDataType_t datatype,
                                      ncclScalarResidence_t residence, ncclComm_t comm) {
  return guarded(__func__, [&] {
    ncclRedOp_t& made = non_null(op, "op");
    non_null(static_cast<const char*>(scalar), "scalar");
    if (residence != ncclScalarHostImmediate) {
      fail(ncclInvalidArgument,
           "ringfold cannot read a scalar while the collective runs; use ncclScalarHostImmediate");
    }
    made =
        find_comm(comm)->add_operator({datatype, factor_of(scalar, reducible_type_of(datatype))});
  });
}
RINGFOLD_PNCCL(ncclRedOpCreatePreMulSum);

ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm) {
  return guarded(__func__, [&] { find_comm(comm)->remove_operator(op); });
}
RINGFOLD_PNCCL(ncclRedOpDestroy);
