#include "parse.hpp"

#include "bench/options.hpp"
#include "tests/support/catch.hpp"

using namespace ringfold;
using namespace ringfold::cli;

namespace {

using Sizes = std::vector<std::uint64_t>;

Sweep sweep(const std::map<std::string, std::string>& flags) {
  return parse_sweep({flags, {"all_reduce"}});
}

}  // namespace

TEST_CASE("sizes are read in every usual spelling") {
  for (const char* text : {"25M", "25MiB", "25mb", "25 MB", " 25m ", "25600k", "26214400B"}) {
    CHECK(parse_size("-b", text) == 26214400);
  }
  CHECK(parse_size("-b", "0") == 0);
  CHECK(parse_size("-b", "010") == 10);
  CHECK(parse_size("-b", "1.5G") == 1610612736);
  CHECK(parse_size("-b", ".1K") == 102);
  CHECK(parse_size("-b", "18446744073709551615") == UINT64_MAX);
}

TEST_CASE("bad sizes are refused") {
  for (const char* text :
       {"", "M", ".", "-1", "1.5", "1e3", "0x10", "1,024", "2MM", "2 5", "nan"}) {
    CHECK_THROWS_WITH(parse_size("-b", text), mentions("is not a size"));
  }
  for (const char* text : {"18446744073709551616", "16E", "17179869184G"}) {
    CHECK_THROWS_WITH(parse_size("-b", text), mentions("too large"));
  }
}

TEST_CASE("types and operations go by both sets of names") {
  CHECK(parse_types("-d", "Half, DOUBLE,float16,bf16") ==
        std::vector{DataType::float16, DataType::float64, DataType::bfloat16});
  CHECK(parse_ops("-o", "prod,AVG,bit_xor") == std::vector{Op::product, Op::average, Op::bit_xor});
  CHECK(parse_types("-d", "ALL").size() == std::size(kDataTypes));
  CHECK_THROWS_WITH(parse_types("-d", "fp8"), mentions("bfloat16"));
  CHECK_THROWS_WITH(parse_ops("-o", "sum,"), mentions("empty item"));
}

TEST_CASE("a sweep's sizes follow the flags") {
  CHECK(sweep({}).sizes.size() == 26);
  CHECK(sweep({{"--minbytes", "1G"}}).sizes == Sizes{1 << 30});
  CHECK(sweep({{"--maxbytes", "0"}}).sizes == Sizes{0});
  CHECK(sweep({{"--minbytes", "0"}, {"--maxbytes", "20"}, {"--stepfactor", "4"}}).sizes ==
        Sizes{0, 1, 4, 16});
  CHECK(sweep({{"--maxbytes", "30"}, {"--stepbytes", "10"}}).sizes == Sizes{8, 18, 28});
  CHECK(sweep({{"--minbytes", "4E"}, {"--maxbytes", "15E"}}).sizes.size() == 2);
}

TEST_CASE("a sweep over all types skips those that the operation does not fit") {
  CHECK(sweep({{"--datatype", "all"}, {"--op", "avg"}}).payloads.size() == 4);
}
