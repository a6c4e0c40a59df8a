#pragma once

#include <random>

#include "tests/plan/plans.hpp"

namespace ringfold::test {

// A second opinion that shares no code with the verifier. Runs well-formed plans on numbers, over
// several slices of blocks of random lengths, under one random schedule, and says whether they end
// with the right outputs.
bool runs_right(const Plans& plans, bool in_place, std::mt19937& random);

}  // namespace ringfold::test
