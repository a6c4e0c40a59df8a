#include "engine/group.hpp"

#include <algorithm>
#include <bit>

#include "algorithms/algorithm.hpp"
#include "base/errors.hpp"

namespace ringfold::detail {
namespace {

constexpr std::chrono::milliseconds kStuckAfter{250};
constexpr std::chrono::milliseconds kWarnEvery = std::chrono::minutes(1);

// No call that is wanted has a number.
const Signature kUnprepared(transport::Envelope{1});

Layout layout_of(const Mesh& mesh, const std::vector<int>& members) {
  Layout layout{.ranks = static_cast<int>(members.size())};
  std::set<int> hosts;
  for (const int rank : members) {
    const Member& member = mesh.members[rank];
    hosts.insert(member.host);
    layout.mapped &= member.mapped;
    layout.crowding = std::max(layout.crowding, member.crowding);
  }
  layout.hosts = static_cast<int>(hosts.size());
  layout.mapped &= layout.hosts == 1;
  return layout;
}

// ceil(2 (N - 1) / N * count), without overflow.
std::uint64_t all_reduce_bound(std::uint64_t count, std::uint64_t ranks) {
  return 2 * count - 2 * count / ranks;
}

// There is one writer at a time, so no locked instruction is needed.
void add(std::atomic<std::uint64_t>& total, std::uint64_t amount) {
  total.store(total.load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
}

double seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

}  // namespace

Group::Group(std::shared_ptr<Runtime> runtime, GroupId id, std::string name,
             std::vector<int> members, int rank)
    : runtime_(std::move(runtime)),
      id_(id),
      name_(std::move(name)),
      members_(std::move(members)),
      rank_(rank),
      layout_(layout_of(runtime_->mesh, members_)),
      transports_(runtime_->mesh.transports_to(members_)),
      selector_(layout_, runtime_->settings),
      copy_tuner_(runtime_->settings.single_copy),
      programs_(algorithms().size()),
      executor_(members_[rank], name_, layout_.ranks),
      prepared_for_(kUnprepared) {
  runtime_->log(LogLevel::info, "group {}: {} ranks on {} hosts, linked by {}", name_,
                layout_.ranks, layout_.hosts, transports_);
}

Group::~Group() {
  runtime_->driver.exclusively([this] {
    channels_.clear();
    runtime_->health.forget(id_);
  });
}

Statistics Group::statistics() const {
  return {total_calls_.load(std::memory_order_relaxed), total_sent_.load(std::memory_order_relaxed),
          total_bound_.load(std::memory_order_relaxed)};
}

void Group::abort(std::string_view reason) {
  const int self = members_[rank_];
  const Error error(
      ErrorCode::aborted,
      fmt::format("rank {} aborted group {}{}{}", self, name_, reason.empty() ? "" : ": ", reason),
      self);
  runtime_->driver.exclusively([&] { fail(error, 0); });
}

Progress Group::advance(Operation& operation, unsigned patience) noexcept {
  if (!failure_) [[likely]] {
    try {
      const Progress progress = running_ ? executor_.advance() : start(operation.call, patience);
      running_ = progress != Progress::finished;
      if (!running_) {
        conclude(*operation.report);
      } else if (progress == Progress::moved) {
        ++moves_;
      }
      return progress;
    } catch (...) {
      fail_with_current_error();
    }
  }
  operation.error = &*failure_;
  return Progress::finished;
}

inline Progress Group::start(const Call& call, unsigned patience) {
  call_number_ = ++calls_started_ + call.refusals;
  if (!prepared_for_.matches(call.wanted.envelope())) [[unlikely]] {
    prepare(call.wanted);
  }
  executor_.task().signature.set_number(call_number_);
  return executor_.start(call.input, call.output, patience);
}

void Group::prepare(const Signature& wanted) {
  const std::size_t element = size_of(wanted.type());
  const std::size_t bytes = wanted.count() * element;
  const std::uint8_t algorithm = wanted.algorithm() != Selector::kUnforced
                                     ? wanted.algorithm()
                                     : selector_.choose(bytes, wanted.type());
  const CopyTuner::Choice copying = copy_tuner_.choose(bytes);
  Executor::Task& task = executor_.task();
  task.program = programs_[algorithm] ? programs_[algorithm].get() : &make_program(algorithm);
  task.program->lay_out(wanted.count(), element);
  task.signature = Signature(0, wanted.count(), wanted.type(), wanted.op(), algorithm);
  task.kernel = runtime_->settings.kernels->find(wanted.type(), wanted.op());
  task.element_shift = std::countr_zero(element);
  task.single_copy = copying.single_copy;
  task.timed = timed_ = copying.timed;
  algorithm_name_ = algorithms()[algorithm]->name;
  bound_bytes_ = all_reduce_bound(wanted.count(), size()) * element;

  const bool logs = runtime_->log.level() == LogLevel::debug;
  if (logs) {
    runtime_->log(LogLevel::debug, "group {}, call {}: {} {} by {}", name_, call_number_,
                  wanted.count(), to_string(wanted.type()), algorithm_name_);
  }
  // The tuner and the log want to see every call.
  prepared_for_ = logs || bytes >= CopyTuner::kSmallestCall ? kUnprepared : wanted;
}

Program& Group::make_program(std::uint8_t algorithm) {
  const Algorithm& chosen = *algorithms()[algorithm];
  programs_[algorithm] = std::make_unique<Program>(
      make_plan(chosen, RankView(rank_, size())), selector_.slice_bytes(chosen),
      [this](int rank, int channel) { return open_port(rank, channel); });
  runtime_->log(LogLevel::info, "group {} first uses {} in call {}", name_, chosen.name,
                call_number_);
  return *programs_[algorithm];
}

Port Group::open_port(int rank, int channel) {
  const Member& member = runtime_->mesh.members[members_[rank]];
  std::unique_ptr<transport::Channel>& opened = channels_[{rank, channel}];
  if (!opened) opened = member.link->open(channel_id(id_, channel));
  return {opened.get(), members_[rank], member.kind->mapped};
}

inline void Group::conclude(CallReport& report) {
  if (timed_) [[unlikely]] {
    const Executor::Task& task = executor_.task();
    copy_tuner_.record(task.signature.count() << task.element_shift, task.single_copy,
                       seconds(Clock::now() - executor_.first_arrival()));
  }
  last_concluded_ = call_number_;
  report.algorithm = algorithm_name_;
  report.transport = transports_;
  report.sent_bytes = executor_.sent_bytes();
  report.bound_bytes = bound_bytes_;
  add(total_calls_, 1);
  add(total_sent_, report.sent_bytes);
  add(total_bound_, report.bound_bytes);
}

Deadline Group::inspect(Deadline now) noexcept {
  if (failure_ || !running_) return {};
  try {
    heed_news();
    return failure_ ? Deadline{} : watch_stall(now);
  } catch (...) {
    fail_with_current_error();
    return {};
  }
}

void Group::heed_news() {
  const Health::News* news = runtime_->health.news_of(id_);
  if (news == nullptr) return;
  for (const Health::Failure& failure : news->failures) {
    // Passed on, because this rank may leave before the first teller has reached the others.
    if (failure.from_call <= call_number_) return fail(failure.error, failure.from_call);
  }
  const Signature& ours = executor_.task().signature;
  for (const auto& [peer, theirs] : news->stuck) {
    if (theirs.number() == ours.number() && !ours.matches(theirs.envelope())) {
      fail_mismatch(peer, theirs, members_[rank_], ours, name_);
    }
  }
}

Deadline Group::watch_stall(Deadline now) {
  if (stall_.moves != moves_) stall_ = {moves_, now, now + kWarnEvery, {}};
  const Signature& call = executor_.task().signature;
  const std::vector<int> awaited = executor_.awaited_peers();
  if (awaited.empty()) return {};
  const auto where = [&] {
    return fmt::format("rank {} in {} of group {}", members_[rank_], describe(call), name_);
  };
  const auto host_of = [&](int peer) { return runtime_->mesh.members[peer].host_name; };

  for (const int peer : awaited) {
    const std::string_view gone = runtime_->mesh.members[peer].link->gone();
    if (gone.empty()) continue;
    // Its last messages may have come in only since this call last looked.
    if (!std::exchange(stall_.saw_gone, true)) return {};
    blame(ErrorCode::peer_failed, peer, "(on {}) {}, but is needed by {}", host_of(peer), gone,
          where());
  }

  const Deadline deadline = deadline_after(calls.front().call.timeout, stall_.since);
  const int late = awaited.front();
  if (now >= deadline) {
    blame(ErrorCode::timeout, late, "(on {}) kept {} waiting for {:.3g} s, which is the timeout",
          host_of(late), where(), seconds(now - stall_.since));
  }
  if (now >= stall_.next_warning) {
    stall_.next_warning = now + kWarnEvery;
    runtime_->log(LogLevel::warn, "rank {} (on {}) has kept {} waiting for {:.0f} s", late,
                  host_of(late), where(), seconds(now - stall_.since));
  }
  if (now - stall_.since >= kStuckAfter) {
    for (const int peer : awaited) {
      if (!stall_.told.contains(peer) && runtime_->health.tell_stuck(id_, peer, call)) {
        stall_.told.insert(peer);
      }
    }
  }
  return deadline;
}

// The others may still be in a call that was refused here, which has an earlier number.
void Group::fail_with_current_error() noexcept { fail(current_error(), last_concluded_ + 1); }

void Group::fail(const Error& error, std::uint64_t from_call) noexcept {
  if (failure_) return;
  stop(error);
  try {
    const int self = members_[rank_];
    const Error told = error.culprit() != Error::kNoRank
                           ? error
                           : Error(ErrorCode::peer_failed,
                                   fmt::format("rank {} failed: {}", self, error.what()), self);
    runtime_->health.tell_failure(id_, members_, {from_call, told});
  } catch (const std::exception& untold) {
    runtime_->log(LogLevel::warn, "could not tell the other ranks of a failure: {}", untold.what());
  }
}

// Closing the channels takes back all memory that was lent to them.
void Group::stop(const Error& error) noexcept {
  failure_ = error;
  programs_.clear();
  channels_.clear();
}

}  // namespace ringfold::detail
