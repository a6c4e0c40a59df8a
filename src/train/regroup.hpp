// Brings the survivors of a failure, which may be a step apart, to one state.
#pragma once

#include <optional>

#include "replica.hpp"

namespace ringfold::train::detail {

// Collective on the group of `next`, which is new. If it throws, `old`, the model and the sampler
// are as they were. Returns the step that others had finished and this rank had not, if any.
std::optional<StepReport> hand_over(Replica& old, Replica& next, Sampler* sampler);

}  // namespace ringfold::train::detail
