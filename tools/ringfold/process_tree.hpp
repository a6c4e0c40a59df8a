#pragma once

#include <sys/types.h>

#include <vector>

namespace ringfold::cli {

// This process's children, their children and so on, parents first. Empty if /proc cannot tell.
std::vector<pid_t> descendants();

}  // namespace ringfold::cli
