// The data-parallel trainer, in libringfold_train. docs/trainer.md is its guide.
//
// Failures are thrown as ringfold::Error: invalid_argument for a bad argument or a call out of
// turn, mismatch for ranks that differ, and in a collective call whatever the group throws. Unless
// a comment says otherwise, arguments are copied or used only during the call, and callbacks run on
// the caller's thread. Options and reports are plain values.
#pragma once

#include "ringfold/ringfold.hpp"
#include "ringfold/train/checks.hpp"
#include "ringfold/train/gradient_sync.hpp"
#include "ringfold/train/metrics.hpp"
#include "ringfold/train/model.hpp"
#include "ringfold/train/options.hpp"
#include "ringfold/train/sampler.hpp"
#include "ringfold/train/trainer.hpp"
