// What the C ABI shares with the C++ API, and what the library exports.

#include <cstdio>
#include <set>
#include <thread>

#include "ringfold/ringfold.h"
#include "ringfold/ringfold.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

template <typename Enum>
void check_equal(std::size_t count, std::initializer_list<std::pair<int, Enum>> pairs) {
  CHECK(pairs.size() == count);
  for (const auto& pair : pairs) CHECK(pair.first == static_cast<int>(pair.second));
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
                          {RINGFOLD_ERROR_INTERNAL, ErrorCode::internal}});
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

// Demangled, without parameters.
std::set<std::string> exported_names() {
  FILE* listing = popen("'" NM "' --dynamic --defined-only --demangle '" LIBRARY "'", "r");
  REQUIRE(listing != nullptr);
  std::set<std::string> names;
  for (char name[4096]; std::fscanf(listing, "%*s %*s %4095[^(\n]%*[^\n]", name) == 1;) {
    names.insert(name);
  }
  REQUIRE(pclose(listing) == 0);
  return names;
}

bool is_public(std::string_view name) {
  for (const std::string_view kind : {"typeinfo for ", "typeinfo name for ", "vtable for "}) {
    if (name.starts_with(kind)) name.remove_prefix(kind.size());
  }
  return name.starts_with("ringfold_") ||
         (name.starts_with("ringfold::") && name.find("detail") == std::string_view::npos);
}

TEST_CASE("the library exports only its public names") {
  const std::set<std::string> names = exported_names();
  CHECK(names.contains("ringfold_all_reduce"));
  CHECK(names.contains("ringfold::Communicator::all_reduce"));
  for (const std::string& name : names) {
    INFO(name);
    CHECK(is_public(name));
  }
}

}  // namespace
}  // namespace ringfold::test
