#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ringfold/context.hpp"
#include "ringfold/export.h"
#include "ringfold/train/model.hpp"
#include "ringfold/train/options.hpp"
#include "ringfold/train/sampler.hpp"

namespace ringfold::train {

// Only an update changes parameters, buffers, the optimizer and the schedule.
enum class Outcome : std::uint8_t {
  updated,
  not_finite,
  no_weight,  // There were passes, but their weights add up to 0, as in a fully masked batch.
  no_data,    // No rank had a pass.
};

// What one step did.
struct StepReport {
  // These are the same on all ranks.
  Outcome outcome = Outcome::updated;
  // Over all ranks: the mean loss is loss / weight.
  Tally total;
  // Of the sampler's Batch; 0 without a sampler. The examples include the padded ones.
  std::uint64_t examples = 0;
  std::uint64_t padded = 0;
  std::uint64_t dropped = 0;
  bool ends_epoch = false;
  // Of the combined gradient, without the loss scale and before clipping.
  double gradient_norm = 0;
  double learning_rate = 0;
  float loss_scale = 1;
  int buckets = 0;

  // These are this rank's: the buckets whose reduction had ended when the last pass did, and the
  // time spent waiting for communication, which includes waiting for slower ranks.
  int overlapped_buckets = 0;
  double exposed_seconds = 0;
};

// Gradients, and the parameters that a sharded optimizer gathers, over this trainer's steps.
struct Traffic {
  // By the rank that sent most, counted as it crossed. It takes in whatever else was sent on the
  // trainer's group during a step, but for the trainer's own weights, norms and buffers.
  std::uint64_t sent_bytes = 0;
  // The least that the busiest rank can send in the same calls without compression.
  std::uint64_t bound_bytes = 0;
  // Whether nothing was compressed and every algorithm was a bandwidth-optimal one.
  bool optimal = true;
  // The most that a rank sent beyond its due. Its due is the bound, rounded up to whole elements a
  // rank, or for a call that is not optimal, what that call sent. Anything but 0 is a fault.
  std::uint64_t excess_bytes = 0;
};

// What the trainer has allocated on this rank.
struct Memory {
  // Moments and master weights.
  std::uint64_t optimizer_bytes = 0;
  // Buckets, partial sums, and what compression and gathering need. With sharded gradients it
  // includes the most that a step has borrowed for buckets that were open at once.
  std::uint64_t gradient_bytes = 0;
};

// The caller's own entries in a checkpoint: UTF-8, and at most 1 MiB in all.
using Notes = std::map<std::string, std::string>;

// Keeps one replica of a model on each rank of a group, and gives all of them the update that one
// worker would compute from the whole batch. Use it from one thread at a time. Calls are collective
// unless they are const. It throws ringfold::Error, and whatever a Backward throws.
class RINGFOLD_API Trainer {
 public:
  // Gives every rank the parameters and buffers of rank 0. The model's memory must outlive the
  // trainer, and only the trainer may change the parameters. Bad options, or ranks that differ in
  // options or model, throw on all ranks. The group is one of the context's, and is the trainer's
  // alone during a step. The trainer keeps a share in both.
  Trainer(const Context& context, Communicator group, Model model, const TrainerOptions& options);
  // These three are not collective. A moved-from trainer may only be destroyed or assigned to.
  Trainer(Trainer&& other) noexcept;
  Trainer& operator=(Trainer&& other) noexcept;
  ~Trainer();

  // Runs `backward` on this rank's micro-batches of the sampler's next batch, combines the
  // gradients, updates the model and moves the sampler on. All ranks' samplers must be alike.
  // An empty micro-batch gets no call, so `backward` must not wait for other ranks.
  //
  // If it fails, it aborts the group, so that no rank waits. The model, the trainer and the sampler
  // are then as after this rank's last whole step, unless the optimizer is sharded. Another rank
  // may have finished the step. Collective calls, save() among them, then throw until regroup().
  StepReport step(Sampler& sampler, const Backward& backward);

  // The same for a loader of one's own. Each rank has its own number of passes, which may be 0; in
  // reproducible mode it is 0 or micro_batches / ranks. Ranks that have run out of data go on with
  // 0 passes until the outcome is no_data.
  //
  // `backward` is called exactly `passes` times, so with equal numbers it may communicate. It needs
  // a group of its own for that, and must abort that group if it or the step fails.
  StepReport step(int passes, const Backward& backward);

  // Rank 0 writes a safetensors file. Whatever happens, `path` holds the old file or the whole new
  // one. A failure is thrown on all ranks, and training can go on: ErrorCode::system if the file
  // cannot be written, invalid_argument for bad notes or a path that is no regular file. The
  // sampler may be null.
  void save(const std::string& path, const Sampler* sampler, const Notes& notes = {});

  // Rank 0 reads it, whatever ranks and sharding wrote it. A file that is damaged, newer, or for
  // another model, kind of optimizer or sampler is refused on all ranks, and nothing changes. So is
  // a reproducible run's file in one with other micro_batches or another gradient_type. All
  // options stay this trainer's. With a null sampler the file's position is ignored.
  //
  // The code is ErrorCode::system for a file that cannot be opened or read, unsupported for a newer
  // one, and invalid_argument for any other refusal. Returns the file's notes, on all ranks.
  Notes load(const std::string& path, Sampler* sampler);

  // Moves to the ranks that are left after a failure, as Communicator::shrink() gives them. All get
  // the model, optimizer, schedule, loss scale and sampler position of the one that had come
  // furthest. A rank that had not finished that step gets its report. If this throws, nothing has
  // changed on this rank: shrink again, and call it again. The sampler may be null on all ranks.
  //
  // A sharded optimizer has lost a share, so step() and save() throw until load() has succeeded.
  // The same holds if the failure broke off a load() on every rank. In reproducible mode the bits
  // stay the same on any number of ranks: the first 2^k of them take the passes, and the rest none.
  std::optional<StepReport> regroup(Communicator survivors, Sampler* sampler);

  // Empty if all ranks agree on parameters, buffers, optimizer, schedule and loss scale. Otherwise
  // it names the first rank and the first thing that differ from rank 0's.
  std::string find_drift();

  // The last step's combined gradient, without the loss scale and before clipping, with the
  // parameters side by side. Zeros before the first step, and after regroup().
  std::vector<float> last_gradient();

  // The same on all ranks.
  Traffic traffic();

  // Steps that ended in an update, those before a checkpoint included.
  std::uint64_t updates() const noexcept;
  // For the next step.
  float loss_scale() const noexcept;
  // Of the bits of this rank's parameters. The function is the same in every release.
  std::uint64_t parameters_hash() const noexcept;
  // As of now: with sharded gradients, a step may raise it.
  Memory memory() const noexcept;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace ringfold::train
