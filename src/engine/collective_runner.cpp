#include "engine/collective_runner.hpp"

#include "algorithms/placed_plan.hpp"
#include "base/digest.hpp"
#include "engine/executor/call_sizes.hpp"
#include "engine/inquest.hpp"
#include "engine/runtime.hpp"

namespace ringfold::detail {
namespace {

// No call that is wanted has a number.
const Signature kUnprepared(transport::Envelope{1});

// Below this, how a call is run depends on nothing but its signature.
constexpr std::size_t kSmallCall = std::size_t{16} << 10;

// Odd, so that no difference is ever lost.
constexpr std::uint64_t kScrambler = 0x9e3779b97f4a7c15;

}  // namespace

CollectiveRunner::CollectiveRunner(Roster& roster)
    : roster_(roster),
      selector_(roster.layout, roster.runtime.settings),
      executor_(roster.world_rank(), roster.name, roster.size()),
      prepared_for_(kUnprepared) {
  for (const Collective collective : kCollectives) {
    copy_tuners_.emplace_back(roster.runtime.settings.single_copy, reduces(collective));
  }
}

Progress CollectiveRunner::advance(const Call& call, CallReport& report, unsigned patience) {
  Progress progress = Progress::blocked;
  if (running_) {
    progress = executor_.advance();
  } else {
    call_number_ = ++calls_started_ + call.refusals;
    if (!prepared_for_.matches(call.wanted.envelope())) [[unlikely]] {
      prepare(call);
    }
    const std::uint64_t ticket = Signature::ticket_of(call_number_, history_);
    history_ = (history_ + fingerprint_) * kScrambler;
    signature_.set_ticket(ticket);
    roster_.recorder.begin_collective(signature_);
    if (only_sends_) [[unlikely]] {
      look_before_sending();
    }
    progress = executor_.start(call, ticket, patience);
  }
  running_ = progress != Progress::finished;
  if (running_) return progress;
  last_finished_ = call_number_;
  roster_.recorder.end_collective();
  if (trial_bytes_ != 0) [[unlikely]] {
    record_trial();
  }
  report.algorithm = algorithm_name_;
  report.transport = roster_.transports;
  report.sent_bytes = executor_.sent_bytes();
  report.bound_bytes = bound_bytes_;
  return progress;
}

[[gnu::noinline]] void CollectiveRunner::prepare(const Call& call) {
  const Runtime& runtime = roster_.runtime;
  const Collective collective = call.wanted.collective();
  const DataType type = call.wanted.type();
  const std::size_t bytes = agreed_bytes(call, roster_.size());

  Executor::Task task{.signature = call.wanted, .element_bytes = call.element_bytes};
  if (call.wanted.algorithm() == Selector::kUnforced) {
    task.signature.set_algorithm(selector_.choose(collective, bytes, type));
  }
  task.program = &program_for(task.signature, bytes);
  task.program->lay_out(call);
  task.kernels = runtime.settings.kernels;
  task.kernel = runtime.settings.kernels->find(type, call.wanted.op());
  task.reduces_one = roster_.size() == 1 && reduces(collective) && type == DataType::boolean;
  if (call.wanted.op() == Op::premultiplied_sum)
    task.scale = runtime.settings.kernels->find_scale(type);

  const bool small = bytes < kSmallCall && !call.wanted.uneven();
  trial_bytes_ = 0;
  if (!small) choose_copying(call, bytes, task);
  executor_.prepare(task);
  signature_ = task.signature.shared();
  fingerprint_ = mix(mix(0, signature_.envelope()[1]), signature_.envelope()[2]);
  only_sends_ = task.program->only_sends && roster_.size() > 1;
  algorithm_name_ = algorithms()[task.signature.algorithm()]->name;
  bound_bytes_ = bound_bytes(call, roster_.rank, roster_.size());

  const bool logs = runtime.log.level() == LogLevel::debug;
  if (logs) {
    task.signature.set_ticket(Signature::ticket_of(call_number_, 0));
    runtime.log(LogLevel::debug, "group {}, {}: {} {} by {}", roster_.name,
                describe(task.signature), call.count, to_string(type), algorithm_name_);
  }
  prepared_for_ = small && !logs ? call.wanted : kUnprepared;
}

void CollectiveRunner::choose_copying(const Call& call, std::size_t bytes, Executor::Task& task) {
  const Runtime& runtime = roster_.runtime;
  const Collective collective = call.wanted.collective();
  const double crowding = roster_.layout.shares_caches() ? roster_.layout.crowding : 1;
  // The results of all ranks that share a processor count.
  const bool uncached = static_cast<double>(bytes) * crowding >= CopyTuner::kSmallestUncached;
  // Other ranks' turns come between reading a line and writing its sum, and drive it out.
  const bool evicted = uncached && crowding > 1 && collective == Collective::all_reduce;
  const auto [copying, timed] = copy_tuners_[static_cast<int>(collective)].choose(
      bytes, evicted ? std::optional(Copying::streamed) : std::nullopt);
  const bool input_shared = runtime.allocator.peers_address(call.input);
  const bool output_shared = runtime.allocator.peers_address(call.output);
  task.lends_input = copying == Copying::single_copy || input_shared;
  task.lends_output = copying == Copying::single_copy || output_shared;
  if (task.program->mapped && copying != Copying::single_copy) {
    task.tunes_fills = task.program->only_sends;
    task.prefetches = copying != Copying::plain || task.tunes_fills;
    // A rank that only receives seldom loses by it.
    const Copying first_to_stream =
        task.program->outlets.empty() ? Copying::prefetched : Copying::streamed;
    task.streams_to_output = copying >= first_to_stream && uncached;
    task.streams_to_slots = copying == Copying::streamed_slots && !task.tunes_fills;
  }
  task.timed = timed && !input_shared && !output_shared;
  if (task.timed) trial_bytes_ = bytes;
  copying_ = copying;
}

Program& CollectiveRunner::program_for(const Signature& call, std::size_t bytes) {
  const std::array<int, 3> key{static_cast<int>(call.collective()), call.algorithm(), call.root()};
  if (const auto known = programs_.find(key); known != programs_.end()) return known->second;

  const Algorithm& algorithm = *algorithms()[call.algorithm()];
  const Method& method = *algorithm.method_for(call.collective());
  roster_.runtime.log(LogLevel::info,
                      "group {}, call {}: {} of {} bytes goes by {}, predicted to take {:.3g} us",
                      roster_.name, call_number_, to_string(call.collective()), bytes,
                      algorithm.name, 1e6 * selector_.predict(method, bytes));
  const Plan plan = make_placed_plan(algorithm, call.collective(),
                                     {roster_.rank, call.root(), roster_.hosts, roster_.ring});
  const auto open = [this](int rank, int channel) { return roster_.port(rank, channel); };
  return programs_
      .try_emplace(key, call.collective(), plan, selector_.slice_bytes(method, plan), open)
      .first->second;
}

[[gnu::noinline]] void CollectiveRunner::record_trial() {
  const Executor::Task& task = executor_.task();
  const std::chrono::duration<double> taken = Clock::now() - executor_.first_arrival();
  copy_tuners_[static_cast<int>(task.signature.collective())].record(trial_bytes_, copying_,
                                                                     taken.count());
}

// What the call before this one could not notice is raised here.
[[gnu::noinline]] void CollectiveRunner::look_before_sending() {
  const Runtime& runtime = roster_.runtime;
  if (std::exchange(last_only_sending_, calls_started_) + 1 != calls_started_ ||
      calls_started_ == 1) {
    first_only_sending_ = calls_started_;
  }
  const bool looked = roster_.runtime.health.glance();
  heed_failures(roster_, call_number_);
  // Where all ranks only send, some have just begun to.
  if (calls_started_ == first_only_sending_ + 1 || (looked && calls_started_ != 1)) {
    if (!looked) runtime.mesh.pump();
    look_for_strays(roster_, signature_);
  }

  const auto miss = [&](int peer) {
    // Its reason may have come in only with its end.
    roster_.runtime.health.listen();
    heed_failures(roster_, call_number_);
    blame_departure(roster_, peer, describe(signature_));
  };
  if (const std::optional<int> deserter = find_deserter(roster_, call_number_)) miss(*deserter);
  for (const Port& port : executor_.task().program->outlets) {
    if (runtime.mesh.is_gone(port.peer)) miss(port.peer);
  }
}

}  // namespace ringfold::detail
