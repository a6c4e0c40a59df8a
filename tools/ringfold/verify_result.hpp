#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ringfold::cli {

// The counts are the largest over all cases, which are pairs of a root and a host layout.
struct VerifyRow {
  std::string_view collective;
  std::string_view algorithm;
  int ranks = 0;
  int cases = 0;
  int depth = 0;
  int steps = 0;
  std::uint64_t sent_bytes = 0;
  std::uint64_t bound_bytes = 0;
  // Empty if proved.
  std::string fault;
};

struct VerifyResult {
  std::uint64_t items = 0;
  std::vector<VerifyRow> rows;
};

}  // namespace ringfold::cli
