// The C++ API. docs/api.md is its guide.
#pragma once

#include "ringfold/communicator.hpp"
#include "ringfold/context.hpp"
#include "ringfold/error.hpp"
#include "ringfold/info.hpp"
#include "ringfold/request.hpp"
#include "ringfold/startup.hpp"
#include "ringfold/types.hpp"
