#pragma once

#include "tests/cuda/sim/control.hpp"

namespace ringfold::test {

// The machine that a job finds, unless its set-up configures another.
sim::Machine usual_machine();

}  // namespace ringfold::test
