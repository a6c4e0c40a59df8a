#include <nlohmann/json.hpp>

#include "tests/support/catch.hpp"
#include "tests/tools/shell.hpp"

namespace ringfold::test {
namespace {

TEST_CASE("verify writes a row for each collective, algorithm and size") {
  Shell shell(
      "ringfold verify --max-ranks 5 --collective all_reduce,broadcast --algorithm ring "
      "--count 101 --json out.json");
  REQUIRE(shell.wait() == 0);
  CHECK_THAT(shell.out(), mentions("5/5"));
  const auto rows = nlohmann::json::parse(shell.file("out.json")).at("rows");
  REQUIRE(rows.size() == 10);
  CHECK(rows[4] == nlohmann::json::parse(R"({"collective": "all_reduce", "algorithm": "ring",
      "ranks": 5, "depth": 8, "proved": true, "steps": 9, "sent_bytes": 648, "bound_bytes": 648,
      "cases": 1, "fault": null})"));
}

TEST_CASE("verify proves every algorithm on 1 to 64 ranks", "[unsanitized]") {
  Shell shell("ringfold verify");
  CHECK(shell.wait() == 0);
  CHECK_THAT(shell.out(), mentions("64/64") && mentions("All proved"));
}

TEST_CASE("verify names the flag that is wrong") {
  const std::string flags = GENERATE("--ranks 0", "--max-ranks 1025", "--ranks 2 --max-ranks 3",
                                     "--collective sum", "--algorithm tree --collective gather");
  Shell shell("ringfold verify " + flags);
  CHECK(shell.wait() == 2);
  CHECK_THAT(shell.err(), mentions(flags.substr(0, flags.find(' '))));
}

}  // namespace
}  // namespace ringfold::test
