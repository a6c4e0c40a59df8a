// Moves the ranks' state to and from a file, in which nothing depends on ranks, buckets or shards.
#pragma once

#include <string>

#include "replica.hpp"

namespace ringfold::train::detail {

void save_checkpoint(Replica& replica, const std::string& path, const Sampler* sampler,
                     const Notes& notes);

Notes load_checkpoint(Replica& replica, const std::string& path, Sampler* sampler);

}  // namespace ringfold::train::detail
