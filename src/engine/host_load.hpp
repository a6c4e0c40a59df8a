// How many processors the ranks of one machine have between them.
#pragma once

#include <string>
#include <vector>

namespace ringfold::detail {

// The processors that this thread may use, packed for other ranks.
std::string own_processor_record();

// Ranks for each processor, given the records of all ranks of one machine; at least 1.
double crowding(const std::vector<std::string>& records);

}  // namespace ringfold::detail
