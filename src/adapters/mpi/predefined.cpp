#include "adapters/mpi/predefined.hpp"

#include <initializer_list>
#include <utility>

namespace ringfold::detail::dropin {
namespace {

constexpr std::uint16_t kBitwise = 1 << 2;
constexpr std::uint16_t kSum = 1 << 3;
constexpr std::uint16_t kProductOrExtreme = 1 << 4;

// One of the groups by which the standard says which operations a datatype has.
struct Kind {
  std::uint16_t operations;
  // For elements of 1, 2, 4 and 8 bytes.
  std::array<DataType, 4> elements;
  std::uint8_t parts = 1;
};

using enum DataType;
constexpr std::uint16_t kArithmetic = kSum | kProductOrExtreme;
constexpr std::uint16_t kAll = kArithmetic | kBitwise | kLogical | kNeedsTruthValues;
constexpr Kind kSigned{kAll, {int8, int16, int32, int64}};
constexpr Kind kUnsigned{kAll, {uint8, uint16, uint32, uint64}};
constexpr Kind kFortranInteger{kArithmetic | kBitwise, kSigned.elements};
constexpr Kind kReal{kArithmetic, {opaque, float16, float32, float64}};
[[maybe_unused]] constexpr Kind kBrainFloat{kArithmetic, {opaque, bfloat16, opaque, opaque}};
constexpr Kind kComplex{kSum, kReal.elements, 2};
// Whichever bits a compiler uses for true, bitwise operations keep them.
constexpr Kind kTruth{kLogical, kUnsigned.elements};
constexpr Kind kByte{kBitwise, kUnsigned.elements};
constexpr Kind kOnlyCopied{0, kUnsigned.elements};

PredefinedType describe(MPI_Datatype handle, const Kind& kind, std::size_t bytes) {
  PredefinedType type{handle, static_cast<std::uint8_t>(bytes), opaque, kind.parts};
  for (const DataType element : kind.elements) {
    if (element == opaque || size_of(element) * kind.parts != bytes) continue;
    type.element = element;
    type.operations = kind.operations;
  }
  return type;
}

// An MPI may lack a type that its family's header names.
bool exists(MPI_Datatype handle) { return handle != MPI_Datatype{} && handle != mpi.no_type; }

}  // namespace

constinit Predefined predefined;

void Predefined::fill() {
  const auto add = [&](const Kind& kind,
                       std::initializer_list<std::pair<MPI_Datatype, std::size_t>> types) {
    for (const auto& [handle, bytes] : types) {
      if (exists(handle)) types_[place_for(handle)] = describe(handle, kind, bytes);
    }
  };
  // The sizes of Fortran's default types are chosen when MPI is built.
  const auto measured = [](MPI_Datatype handle) {
    MPI_Count bytes = 0;
    if (exists(handle)) check(mpi.Type_size_x(handle, &bytes), "Type_size_x");
    return std::pair(handle, static_cast<std::size_t>(bytes));
  };

  // clang-format off
  add(kSigned, {{MPI_SIGNED_CHAR, 1}, {MPI_SHORT, sizeof(short)}, {MPI_INT, sizeof(int)},
                {MPI_LONG, sizeof(long)}, {MPI_LONG_LONG, sizeof(long long)}, {MPI_INT8_T, 1},
                {MPI_INT16_T, 2}, {MPI_INT32_T, 4}, {MPI_INT64_T, 8}});
  add(kUnsigned, {{MPI_UNSIGNED_CHAR, 1}, {MPI_UNSIGNED_SHORT, sizeof(short)},
                  {MPI_UNSIGNED, sizeof(int)}, {MPI_UNSIGNED_LONG, sizeof(long)},
                  {MPI_UNSIGNED_LONG_LONG, sizeof(long long)}, {MPI_UINT8_T, 1}, {MPI_UINT16_T, 2},
                  {MPI_UINT32_T, 4}, {MPI_UINT64_T, 8}});
  add(kFortranInteger, {measured(MPI_INTEGER), {MPI_AINT, sizeof(MPI_Aint)},
                        {MPI_OFFSET, sizeof(MPI_Offset)}, {MPI_COUNT, sizeof(MPI_Count)}});
  add(kReal, {{MPI_FLOAT, 4}, {MPI_DOUBLE, 8}, measured(MPI_REAL), measured(MPI_DOUBLE_PRECISION)});
  add(kComplex, {{MPI_C_FLOAT_COMPLEX, 8}, {MPI_C_DOUBLE_COMPLEX, 16}, {MPI_CXX_FLOAT_COMPLEX, 8},
                 {MPI_CXX_DOUBLE_COMPLEX, 16}, measured(MPI_COMPLEX), measured(MPI_DOUBLE_COMPLEX)});
  add(kTruth, {{MPI_C_BOOL, sizeof(bool)}, {MPI_CXX_BOOL, sizeof(bool)}, measured(MPI_LOGICAL)});
  add(kByte, {{MPI_BYTE, 1}});
  add(kOnlyCopied, {{MPI_CHAR, 1}, {MPI_WCHAR, sizeof(wchar_t)}, {MPI_CHARACTER, 1}, {MPI_PACKED, 1},
                    {MPI_LONG_DOUBLE, sizeof(long double)}, {MPI_2INT, 2 * sizeof(int)}});
#ifdef MPI_INTEGER8
  add(kFortranInteger, {{MPI_INTEGER1, 1}, {MPI_INTEGER2, 2}, {MPI_INTEGER4, 4}, {MPI_INTEGER8, 8}});
  add(kReal, {{MPI_REAL4, 4}, {MPI_REAL8, 8}});
  add(kComplex, {{MPI_COMPLEX8, 8}, {MPI_COMPLEX16, 16}});
#endif
#ifdef OPEN_MPI
  // MPIX_C_FLOAT16 of mpi-ext.h, since version 5.
  add(kReal, {{OMPI_PREDEFINED_GLOBAL(MPI_Datatype, ompi_mpi_short_float), 2}});
#elif defined(MPIX_C_FLOAT16)
  add(kReal, {{MPIX_C_FLOAT16, 2}});
#endif
#ifdef MPIX_BFLOAT16
  add(kBrainFloat, {{MPIX_BFLOAT16, 2}});
#endif

  ops_ = {{{MPI_SUM, kSum, Op::sum},           {MPI_MAX, kProductOrExtreme, Op::max},
           {MPI_MIN, kProductOrExtreme, Op::min}, {MPI_PROD, kProductOrExtreme, Op::product},
           {MPI_LAND, kLogical, Op::bit_and},  {MPI_BAND, kBitwise, Op::bit_and},
           {MPI_LOR, kLogical, Op::bit_or},    {MPI_BOR, kBitwise, Op::bit_or},
           {MPI_LXOR, kLogical, Op::bit_xor},  {MPI_BXOR, kBitwise, Op::bit_xor}}};
  // clang-format on
}

}  // namespace ringfold::detail::dropin
