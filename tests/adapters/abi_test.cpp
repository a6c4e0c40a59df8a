// What the C ABI shares with the C++ API, and what it has promised.

#include <cstddef>
#include <thread>

#include "ringfold/ringfold.h"
#include "ringfold/ringfold.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

// Programs have the values built in too, so the pairs are in their order, from `first`.
template <typename Enum>
void check_equal(std::size_t count, std::initializer_list<std::pair<int, Enum>> pairs,
                 int first = 0) {
  CHECK(pairs.size() == count);
  for (const auto& pair : pairs) {
    CHECK(pair.first == first++);
    CHECK(pair.first == static_cast<int>(pair.second));
  }
}

TEST_CASE("the C ABI's constants equal the C++ enums") {
  using enum DataType;
  check_equal<DataType>(std::size(kDataTypes), {{RINGFOLD_INT8, int8},
                                                {RINGFOLD_UINT8, uint8},
                                                {RINGFOLD_INT16, int16},
                                                {RINGFOLD_UINT16, uint16},
                                                {RINGFOLD_INT32, int32},
                                                {RINGFOLD_UINT32, uint32},
                                                {RINGFOLD_INT64, int64},
                                                {RINGFOLD_UINT64, uint64},
                                                {RINGFOLD_FLOAT16, float16},
                                                {RINGFOLD_BFLOAT16, bfloat16},
                                                {RINGFOLD_FLOAT32, float32},
                                                {RINGFOLD_FLOAT64, float64},
                                                {RINGFOLD_BOOL, boolean}});
  check_equal<Op>(std::size(kOps), {{RINGFOLD_SUM, Op::sum},
                                    {RINGFOLD_PRODUCT, Op::product},
                                    {RINGFOLD_MIN, Op::min},
                                    {RINGFOLD_MAX, Op::max},
                                    {RINGFOLD_AVERAGE, Op::average},
                                    {RINGFOLD_BIT_AND, Op::bit_and},
                                    {RINGFOLD_BIT_OR, Op::bit_or},
                                    {RINGFOLD_BIT_XOR, Op::bit_xor},
                                    {RINGFOLD_TRUNCATED_AVERAGE, Op::truncated_average},
                                    {RINGFOLD_PREMULTIPLIED_SUM, Op::premultiplied_sum}});
  check_equal<ErrorCode>(RINGFOLD_ERROR_INTERNAL,
                         {{RINGFOLD_ERROR_INVALID_ARGUMENT, ErrorCode::invalid_argument},
                          {RINGFOLD_ERROR_INVALID_SETTING, ErrorCode::invalid_setting},
                          {RINGFOLD_ERROR_UNSUPPORTED, ErrorCode::unsupported},
                          {RINGFOLD_ERROR_MISMATCH, ErrorCode::mismatch},
                          {RINGFOLD_ERROR_TIMEOUT, ErrorCode::timeout},
                          {RINGFOLD_ERROR_PEER_FAILED, ErrorCode::peer_failed},
                          {RINGFOLD_ERROR_ABORTED, ErrorCode::aborted},
                          {RINGFOLD_ERROR_SYSTEM, ErrorCode::system},
                          {RINGFOLD_ERROR_OUT_OF_MEMORY, ErrorCode::out_of_memory},
                          {RINGFOLD_ERROR_INTERNAL, ErrorCode::internal}},
                         1);
  CHECK(ringfold_status_name(RINGFOLD_ERROR_TIMEOUT) == to_string(ErrorCode::timeout));
  CHECK(ringfold_version() == version());
}

TEST_CASE("each thread has its own last error") {
  int rank = 0;
  REQUIRE(ringfold_comm_rank(nullptr, &rank) == RINGFOLD_ERROR_INVALID_ARGUMENT);
  std::string elsewhere = "unread";
  std::thread([&] { elsewhere = ringfold_last_error(); }).join();
  CHECK(elsewhere.empty());
  CHECK_THAT(ringfold_last_error(), mentions("null"));
}

// Programs have these numbers built in. A struct may only grow, at its end.
#define FIELD_AT(type, field, offset) static_assert(offsetof(ringfold_##type, field) == (offset))
FIELD_AT(options, timeout_ms, 40);
FIELD_AT(options, trace, 80);
FIELD_AT(shrink_options, allow_minority, 32);
FIELD_AT(call_options, factor, 24);
FIELD_AT(call_options, stream, 40);
FIELD_AT(message, tag, 24);
FIELD_AT(report, count, 48);
FIELD_AT(statistics, bound_bytes, 24);
FIELD_AT(store, get, 24);
static_assert(sizeof(ringfold_message) == 32 && sizeof(ringfold_unique_id) == 128);

TEST_CASE("the headers' version is the library's") {
  CHECK(version() == std::to_string(RINGFOLD_VERSION_MAJOR) + "." +
                         std::to_string(RINGFOLD_VERSION_MINOR) + "." +
                         std::to_string(RINGFOLD_VERSION_PATCH));
}

}  // namespace
}  // namespace ringfold::test
