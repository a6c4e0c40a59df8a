// How a rank joins a job that has no ringfold group yet. Python's signals interrupt its calls.
#pragma once

#include <chrono>
#include <optional>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include "ringfold/context.hpp"

namespace ringfold::pytorch {

// Nothing leaves the choice to RINGFOLD_TIMEOUT.
using Timeout = std::optional<std::chrono::milliseconds>;

// In PyTorch, 0 means never.
Timeout timeout_from(Timeout given);

Context join_through_store(c10d::Store& store, int rank, int size, Timeout timeout);
Context join_through_launcher(Timeout timeout);

}  // namespace ringfold::pytorch
