#include "replica.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "crc64.hpp"
#include "errors.hpp"
#include "validation.hpp"

namespace ringfold::train::detail {
namespace {

Layout layout_of(const Model& model, const TrainerOptions& options, const Team& team) {
  std::vector<std::size_t> counts(model.parameters.size());
  std::ranges::transform(model.parameters, counts.begin(),
                         [](const Parameter& parameter) { return parameter.values.count; });
  const std::size_t elements = options.bucket_bytes / size_of(plain_wire_type(options));
  if (options.sharding == Sharding::none) return {counts, elements};
  return {counts, elements, team.rank, team.size};
}

std::string hash_of(const ConstBuffer& values) {
  return fmt::format("hash {:016x}", Crc64().add_bytes(values.data, bytes_of(values)).value());
}

// What each rank tells the others about its step.
struct Account {
  Tally tally;
  std::int64_t passes = 0;
  double learning_rate = 0;
  // These stay 0 without a sampler.
  std::uint64_t fingerprint = 0;
  Position position;
  std::int64_t world_rank = 0;
};

template <typename Use>
void for_each_averaged(const Model& model, const Use& use) {
  for (const ModelBuffer& buffer : model.buffers) {
    if (buffer.sync != BufferSync::average) continue;
    for (std::size_t i = 0; i < buffer.values.count; ++i) {
      if (buffer.values.type == DataType::float32) {
        use(static_cast<float*>(buffer.values.data)[i]);
      } else {
        use(static_cast<double*>(buffer.values.data)[i]);
      }
    }
  }
}

}  // namespace

Replica::Replica(Context own_context, Team ranks, Model own_model,
                 const TrainerOptions& own_options)
    : context(std::move(own_context)),
      team(std::move(ranks)),
      model(std::move(own_model)),
      options(own_options),
      layout(layout_of(model, options, team)),
      meter(team.group),
      exchange(context, team, layout, options, meter),
      updater(context, team, model, layout, options, exchange, meter),
      scaler(options.loss_scale),
      accumulator_(model, layout, options, exchange),
      buffers_before_(buffers_of(model)) {}

void Replica::start_from_root() {
  for (const Buffer& values : tensors_of(model)) team.group.broadcast(values, 0);
  updater.adopt_parameters();
}

void Replica::require_whole() const {
  require(standing.whole, "a part of the trainer's state was lost in a failure: load a checkpoint");
}

StepReport Replica::step(Sampler* sampler, int passes, const Backward& backward) {
  team.group.check();
  require_whole();
  buffers_before_.take();
  try {
    require(backward != nullptr, "the backward function is empty");
    if (sampler != nullptr) {
      const std::string fault = scaling_fault(options.schedule, sampler->options());
      require(fault.empty(), "{}", fault);
    }
    meter.begin_step();
    const Batch batch = sampler != nullptr ? sampler->peek() : Batch();
    StepReport report = run(sampler != nullptr ? cut(batch) : count_out(passes), sampler, backward);
    report.examples = batch.examples.size();
    report.padded = batch.padded;
    report.dropped = batch.dropped;
    report.ends_epoch = batch.ends_epoch;
    report.exposed_seconds = meter.end_step();
    if (sampler != nullptr) sampler->next();
    standing = {standing.changes + 1, report};
    return report;
  } catch (...) {
    team.abort_unless_settled();
    exchange.abandon();
    buffers_before_.restore();
    throw;
  }
}

// The tree order of any number of ranks starts with that of the greatest power of two among them,
// so the bits stay the same if the others, which only regroup() can leave over, add nothing.
int Replica::reproducible_passes() const {
  const int workers = static_cast<int>(std::bit_floor(static_cast<unsigned>(team.size)));
  return team.rank < workers ? options.micro_batches / workers : 0;
}

std::vector<MicroBatch> Replica::cut(const Batch& batch) const {
  const int own = options.reproducible ? reproducible_passes() : options.accumulation;
  const int parts = options.reproducible ? options.micro_batches : team.size * own;
  // The tree and the rounds of sharded gradients need the empty passes too.
  const bool fixed = options.reproducible || options.sharding == Sharding::optimizer_and_gradients;
  std::vector<MicroBatch> passes;
  for (int pass = 0; pass < own; ++pass) {
    const Examples examples = batch.share(team.rank * own + pass, parts);
    if (fixed || !examples.empty()) passes.push_back({examples, examples.empty()});
  }
  if (passes.empty()) passes.push_back({.idle = true, .spare = options.reproducible});
  return passes;
}

std::vector<MicroBatch> Replica::count_out(int passes) {
  require(passes >= 0, "a step cannot have {} passes", passes);
  const int fixed = reproducible_passes();
  require(!options.reproducible || passes == fixed || passes == 0,
          "a reproducible step on {} ranks has {} passes a rank, not {}", team.size, fixed, passes);
  int rounds = std::max(passes, 1);
  if (options.sharding == Sharding::optimizer_and_gradients) {
    meter.wait([&] { return team.group.all_reduce(std::span(&rounds, 1), Op::max); });
  }
  std::vector<MicroBatch> all(passes);
  all.resize(rounds, {.idle = true, .spare = options.reproducible && fixed == 0});
  return all;
}

StepReport Replica::run(const std::vector<MicroBatch>& passes, const Sampler* sampler,
                        const Backward& backward) {
  const Tally own = accumulator_.run(passes, scaler.scale, backward);
  StepReport report{.loss_scale = scaler.scale,
                    .buckets = static_cast<int>(layout.buckets().size()),
                    .overlapped_buckets = accumulator_.overlapped_buckets()};
  const int first_with_weight = pool(own, sampler, report);
  const double weight = report.total.weight;
  if (weight == 0) {
    gradient_factor_ = 0;
    buffers_before_.restore();
    return report;
  }

  const double unit = (options.combine == Combine::average ? weight : 1) * scaler.scale;
  if (options.compression != Compression::none) exchange.compress_round(static_cast<float>(unit));
  gradient_factor_ = 1 / unit;
  const double norm = report.gradient_norm = gradient_factor_ * updater.measure_gradient();
  constexpr double kLargest = std::numeric_limits<float>::max();
  const bool finite = norm <= kLargest && gradient_factor_ <= kLargest && std::isfinite(weight);
  if (!finite) {
    report.outcome = Outcome::not_finite;
    scaler.after_overflow();
    buffers_before_.restore();
    return report;
  }

  synchronize_buffers(own.weight / weight, first_with_weight);
  const bool clips = options.clip_norm > 0 && norm > options.clip_norm;
  updater.update(gradient_factor_ * (clips ? options.clip_norm / norm : 1), report.learning_rate,
                 updates + 1);
  ++updates;
  exchange.compressor().commit();
  scaler.after_update();
  return report;
}

// Fills in the total, the rate, and the outcome if there is no weight, and checks that all ranks
// took the same batch. Returns the lowest rank that has any weight.
int Replica::pool(const Tally& own, const Sampler* sampler, StepReport& report) {
  Account account{own, accumulator_.passes(), options.schedule.rate(updates)};
  account.world_rank = team.world_rank;
  if (sampler != nullptr) {
    account.fingerprint = sampler->fingerprint();
    account.position = sampler->position();
  }
  std::vector<Account> accounts(team.size);
  meter.wait([&] { return team.group.all_gather(std::span(&account, 1), accounts); });

  const Account& root = accounts[0];
  std::vector<Tally> tallies;
  for (const Account& other : accounts) {
    tallies.push_back(other.tally);
    if (other.fingerprint == root.fingerprint && other.position == root.position) continue;
    throw Error(ErrorCode::mismatch,
                fmt::format("rank {} has a sampler {} than rank {}", other.world_rank,
                            other.fingerprint == root.fingerprint ? "at another position"
                                                                  : "with other options",
                            root.world_rank),
                static_cast<int>(other.world_rank));
  }
  report.total = tree_sum(tallies);
  // Another machine's cosine may differ in the last bit.
  report.learning_rate = root.learning_rate;
  if (report.total.weight == 0) {
    const bool any =
        std::ranges::any_of(accounts, [](const Account& one) { return one.passes > 0; });
    report.outcome = any ? Outcome::no_weight : Outcome::no_data;
  }
  const auto first = std::ranges::find_if(tallies, [](const Tally& one) { return one.weight > 0; });
  return static_cast<int>(first - tallies.begin());
}

void Replica::synchronize_buffers(double own_part, int source) {
  std::vector<double> means;
  for_each_averaged(model,
                    [&](double value) { means.push_back(own_part > 0 ? own_part * value : 0); });
  if (!means.empty()) meter.wait([&] { return team.group.all_reduce(means); });
  const double* next = means.data();
  for_each_averaged(model, [&]<typename T>(T& value) { value = static_cast<T>(*next++); });
  for (const ModelBuffer& buffer : model.buffers) {
    if (buffer.sync != BufferSync::broadcast) continue;
    meter.wait([&] { return team.group.broadcast(buffer.values, source); });
  }
}

std::string Replica::find_drift() {
  std::vector<Fact> facts;
  const auto note = [&](const char* what, const std::string& name, const ConstBuffer& values) {
    facts.push_back({fmt::format("{} '{}'", what, name), hash_of(values)});
  };
  for (const Parameter& one : model.parameters) note("parameter", one.name, one.values);
  for (const ModelBuffer& one : model.buffers) note("buffer", one.name, one.values);
  // Sharded state has no copy to differ from.
  for (std::size_t parameter = 0; parameter < layout.parameters() && !sharded(); ++parameter) {
    const std::string& name = model.parameters[parameter].name;
    const Updater::State& state = updater.state(parameter);
    note("the momentum of", name, state.momentum);
    note("the variance of", name, state.variance);
    note("the master weights of", name, state.master);
  }
  facts.push_back({"the schedule", fmt::format("{} updates", updates)});
  facts.push_back(
      {"the loss scale", fmt::format("{} for {} updates", scaler.scale, scaler.clean_updates)});
  const auto difference = team.first_difference(facts);
  return difference ? difference->what() : "";
}

std::vector<float> Replica::last_gradient() {
  std::vector<float> all(layout.elements());
  for (std::size_t parameter = 0; parameter < layout.parameters(); ++parameter) {
    const Range range = layout.range_of(parameter);
    const Floats whole = Floats(all).subspan(range.first, range.count);
    if (sharded()) {
      team.group.all_gather_v(exchange.result(parameter), whole, layout.piece_counts(parameter));
    } else {
      std::ranges::copy(exchange.result(parameter), whole.begin());
    }
  }
  scale(all, all, static_cast<float>(gradient_factor_));
  return all;
}

Memory Replica::memory() const {
  return {.optimizer_bytes = updater.state_bytes(),
          .gradient_bytes = exchange.bytes() + accumulator_.bytes() + updater.staging_bytes()};
}

}  // namespace ringfold::train::detail
