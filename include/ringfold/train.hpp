// The data-parallel trainer, in libringfold_train. docs/trainer.md is its guide.
#pragma once

#include "ringfold/ringfold.hpp"
#include "ringfold/train/checks.hpp"
#include "ringfold/train/gradient_sync.hpp"
#include "ringfold/train/metrics.hpp"
#include "ringfold/train/model.hpp"
#include "ringfold/train/options.hpp"
#include "ringfold/train/sampler.hpp"
#include "ringfold/train/trainer.hpp"
