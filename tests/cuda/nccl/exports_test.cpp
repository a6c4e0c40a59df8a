// What the shipped libnccl.so.2 exports.

#include <cstdio>
#include <fstream>
#include <set>
#include <sstream>

#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

using Names = std::set<std::string>;

bool is_nccl_name(const std::string& name) {
  return name.starts_with("nccl") || name.starts_with("pnccl");
}

Names exported() {
  FILE* const listing = popen(NM " --dynamic --defined-only --format=posix '" LIBRARY "'", "r");
  REQUIRE(listing != nullptr);
  Names names;
  for (char name[1024]; std::fscanf(listing, "%1023s%*[^\n]", name) == 1;) names.insert(name);
  REQUIRE(pclose(listing) == 0);
  return names;
}

// A declaration starts its line, with the name after the result's type.
Names declared() {
  Names names;
  std::ifstream header(HEADER);
  for (std::string line; std::getline(header, line);) {
    const std::size_t parenthesis = line.find('(');
    if (parenthesis == std::string::npos || std::isalpha(line[0]) == 0) continue;
    const std::size_t start = line.find_last_of(" *", parenthesis) + 1;
    const std::string name = line.substr(start, parenthesis - start);
    if (is_nccl_name(name)) names.insert(name);
  }
  return names;
}

TEST_CASE("every function of nccl.h is there, and nothing but NCCL's names") {
  const Names ours = exported();
  const Names theirs = declared();
  REQUIRE(theirs.size() >= 80);
  for (const std::string& name : theirs) {
    CAPTURE(name);
    CHECK(ours.contains(name));
  }
  for (const std::string& name : ours) {
    CAPTURE(name);
    CHECK(is_nccl_name(name));
  }
}

TEST_CASE("every function that nccl-tests 2.19.6 calls is there") {
  const Names ours = exported();
  std::istringstream needed(
      "AllGather AllReduce AlltoAll Broadcast CommAbort CommCount CommDeregister CommDestroy "
      "CommGetAsyncError CommInitRankConfig CommRegister CommUserRank CommWindowDeregister "
      "CommWindowRegister DevCommCreate DevCommDestroy Gather GetErrorString GetLastError "
      "GetUniqueId GetVersion GroupEnd GroupStart MemAlloc MemFree Recv RedOpCreatePreMulSum "
      "RedOpDestroy Reduce ReduceScatter Scatter Send");
  for (std::string name; needed >> name;) {
    CAPTURE(name);
    CHECK(ours.contains("nccl" + name));
  }
}

}  // namespace
}  // namespace ringfold::test
