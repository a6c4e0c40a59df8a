// A sweep's results for people: nccl-tests' table with a few more columns, and a plot.
#pragma once

#include <string>

#include "bench/sweep.hpp"

namespace ringfold::cli {

std::string table_header(const Sweep& sweep, const Rig& rig, int ranks, std::string_view transport);
std::string table_row(const Sweep& sweep, const Rig& rig, const Row& row);
std::string table_footer(const SweepResult& result);

// Bus bandwidth and time of each row's headline against size, as SVG.
std::string plot(const SweepResult& result);

}  // namespace ringfold::cli
