#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "accumulator.hpp"
#include "exchange.hpp"
#include "layout.hpp"
#include "loss_scaler.hpp"
#include "meter.hpp"
#include "ringfold/train/trainer.hpp"
#include "snapshot.hpp"
#include "team.hpp"
#include "updater.hpp"

namespace ringfold::train::detail {

// How far a rank has come. After a failure, ranks differ in it by one change at most.
struct Standing {
  // Steps of any outcome, and loads.
  std::uint64_t changes = 0;
  // If the last change was a step.
  std::optional<StepReport> last_step;
  // False once a part of the state is lost or overwritten, until a load has ended.
  bool whole = true;
};

// One rank's training state, and the step that advances it. Trainer has the contracts.
class Replica {
 public:
  // Not collective. The model and the options have been validated.
  Replica(Context own_context, Team ranks, Model own_model, const TrainerOptions& own_options);
  Replica(const Replica&) = delete;
  Replica& operator=(const Replica&) = delete;

  void start_from_root();

  // The sampler's next batch, or without a sampler, that many passes.
  StepReport step(Sampler* sampler, int passes, const Backward& backward);

  std::string find_drift();
  std::vector<float> last_gradient();
  Memory memory() const;

  bool sharded() const { return options.sharding != Sharding::none; }
  void require_whole() const;

  const Context context;
  Team team;
  const Model model;
  const TrainerOptions options;
  const Layout layout;
  Meter meter;
  Exchange exchange;
  Updater updater;
  LossScaler scaler;
  std::uint64_t updates = 0;
  Standing standing;

 private:
  int reproducible_passes() const;
  std::vector<MicroBatch> cut(const Batch& batch) const;
  std::vector<MicroBatch> count_out(int passes);
  StepReport run(const std::vector<MicroBatch>& passes, const Sampler* sampler,
                 const Backward& backward);
  int pool(const Tally& own, const Sampler* sampler, StepReport& report);
  void synchronize_buffers(double own_part, int source);

  Accumulator accumulator_;
  Snapshot buffers_before_;
  // Turns the exchange's results into the combined gradient.
  double gradient_factor_ = 0;
};

}  // namespace ringfold::train::detail
