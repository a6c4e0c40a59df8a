// How to train. All ranks give the same options. docs/trainer.md has the formulas.
// The Trainer's constructor checks them, and throws ErrorCode::invalid_argument for bad ones.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "ringfold/export.h"
#include "ringfold/types.hpp"

namespace ringfold::train {

// What the gradients of all passes on all ranks become.
enum class Combine : std::uint8_t {
  average,  // Their sum, divided by the sum of their weights.
  sum,
};

enum class OptimizerKind : std::uint8_t { sgd, adamw, lars, lamb };

// The rule of an update. Fields for other kinds have no effect, but must be in range.
struct Optimizer {
  OptimizerKind kind = OptimizerKind::adamw;
  double weight_decay = 0;
  // For SGD and LARS.
  double momentum = 0.9;
  // For AdamW and LAMB.
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  // For LARS.
  double trust = 0.001;
};

// How the rate falls, from the end of the warm-up to Schedule::total_steps.
enum class Decay : std::uint8_t { none, linear, cosine };

// The learning rate, as a function of the number of updates.
struct RINGFOLD_API Schedule {
  double learning_rate = 1e-3;
  // The linear scaling rule: the rate was chosen for a global batch of `base_batch`, and is
  // multiplied by batch / base_batch. Both are 0 for no scaling. The number of ranks plays no part.
  // A step refuses a sampler whose batch is not `batch`. SGD and LARS refuse scaling with
  // Combine::sum, since a sum grows with the batch already.
  std::uint64_t base_batch = 0;
  std::uint64_t batch = 0;
  // The rate rises to its full value in this many equal steps.
  std::uint64_t warmup_steps = 0;
  Decay decay = Decay::none;
  std::uint64_t total_steps = 0;
  // The part of the full rate at which a decay ends, and which then stays.
  double final_fraction = 0;

  // The rate of the update that follows `updates` earlier ones.
  double rate(std::uint64_t updates) const noexcept;
};

// What the model multiplies its loss by, so that small 16-bit gradients are not rounded to 0.
struct LossScale {
  // A power of two, from 2^-24 to 2^24. A changing scale stays in that range.
  float initial = 1;
  // If not 0, the scale halves after a non-finite gradient, and doubles after this many updates
  // without one.
  std::uint64_t growth_interval = 0;
};

// Each keeps what it rounded off or left out, and adds it to the next step's gradient. None
// goes with sharded gradients.
enum class Compression : std::uint8_t { none, float16, bfloat16, one_bit, top_k };

// What each rank keeps only its share of: ZeRO's stages 0, 1 and 2.
enum class Sharding : std::uint8_t { none, optimizer, optimizer_and_gradients };

inline constexpr std::size_t kDefaultBucketBytes = std::size_t{25} << 20;

struct TrainerOptions {
  Optimizer optimizer;
  Schedule schedule;
  Combine combine = Combine::average;
  // If not 0, a combined gradient with a greater Euclidean norm is scaled down to this one.
  double clip_norm = 0;
  // The passes into which a rank cuts its share of a sampler's batch.
  int accumulation = 1;

  // What the model writes and the ranks send: float32, float16 or bfloat16. Passes are added in
  // float32, which is also what reproducible mode sends.
  DataType gradient_type = DataType::float32;
  LossScale loss_scale;

  // A bucket takes whole gradients while they fit, and at least one.
  std::size_t bucket_bytes = kDefaultBucketBytes;
  Compression compression = Compression::none;
  // The part of each bucket that Compression::top_k sends.
  double top_k_fraction = 0.01;
  Sharding sharding = Sharding::none;

  // Cuts each batch into `micro_batches`, a power of two, and adds their gradients in one fixed
  // order. Any number of ranks that divides it then gives the same bits. What would not is refused:
  // other numbers of ranks, accumulation, compression, buffers that are synchronised, sharded
  // gradients, and a sharded optimizer with clipping, LARS or LAMB.
  bool reproducible = false;
  int micro_batches = 8;
};

// The enumerator's own spelling, or "invalid".
RINGFOLD_API std::string_view to_string(OptimizerKind kind) noexcept;
RINGFOLD_API std::string_view to_string(Compression compression) noexcept;

}  // namespace ringfold::train
