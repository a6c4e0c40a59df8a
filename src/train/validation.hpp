#pragma once

#include <string>
#include <vector>

#include "ringfold/train/model.hpp"
#include "ringfold/train/options.hpp"
#include "ringfold/train/sampler.hpp"
#include "team.hpp"

namespace ringfold::train::detail {

// Collective. Throws on all ranks unless the model and the options are valid, and alike on all.
void validate(Team& team, const Model& model, const TrainerOptions& options);

// `shape`, or one extent if that is empty.
std::vector<std::size_t> shape_of(const Buffer& values, const std::vector<std::size_t>& shape);

// Such as "float32 [3, 4]".
std::string describe(DataType type, const std::vector<std::size_t>& shape);

// Empty unless the rate is scaled for another batch than the sampler's.
std::string scaling_fault(const Schedule& schedule, const SamplerOptions& sampler);

}  // namespace ringfold::train::detail
