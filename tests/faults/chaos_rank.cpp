// One rank's part in a chaos trial.

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <ctime>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "base/digest.hpp"
#include "tests/api/checks.hpp"
#include "tests/faults/chaos.hpp"

namespace ringfold::test::chaos {
namespace {

using detail::mix;

// Each is long enough that a sound rank on a busy machine does not run into it.
constexpr std::chrono::milliseconds kStartUpTimeout = 6s;
constexpr std::chrono::milliseconds kStopTimeout = 2s;
constexpr std::chrono::milliseconds kLinkTimeout = 2s;

// After these, a group with no fault to come is done. Faults that ranks make come earlier.
constexpr int kCalls = 24;

enum class Kind { all_reduce, reduce, broadcast, all_gather, reduce_scatter, barrier, exchange };

struct Call {
  Kind kind;
  std::size_t count;
  int root;
  Op op = Op::sum;
  DataType type = DataType::uint32;
  std::uint32_t salt;
};

std::uint32_t term(const Call& call, int rank, std::size_t index) {
  return call.salt + 7919U * rank + static_cast<std::uint32_t>(index) * (rank + 3);
}

std::uint32_t reduction(const Call& call, int ranks, std::size_t index) {
  std::uint32_t result = 0;
  for (int rank = 0; rank < ranks; ++rank) {
    const std::uint32_t value = term(call, rank, index);
    result = call.op == Op::sum ? result + value : result ^ value;
  }
  return result;
}

// Throws an Error if the call does, and anything else if it succeeds with a wrong result.
void make(Communicator& group, const Call& call, const CallOptions& options, bool async) {
  const int rank = group.rank();
  const int size = group.size();
  const std::size_t count = call.count;
  std::vector<std::uint32_t> in(call.kind == Kind::reduce_scatter ? count * size : count);
  std::vector<std::uint32_t> out(call.kind == Kind::all_gather ? count * size : count);
  for (std::size_t i = 0; i < in.size(); ++i) in[i] = term(call, rank, i);
  const ConstBuffer input(in.data(), in.size(), call.type);
  const Buffer output(out.data(), out.size(), call.type);
  const auto expect_output = [&](const auto& wanted) {
    for (std::size_t i = 0; i < out.size(); ++i) {
      if (out[i] != wanted(i)) throw std::logic_error("a wrong result was reported as a success");
    }
  };

  const int previous = (rank + size - 1) % size;
  switch (call.kind) {
    case Kind::all_reduce:
      async ? group.all_reduce_async(input, output, call.op, options).wait()
            : group.all_reduce(input, output, call.op, options);
      return expect_output([&](std::size_t i) { return reduction(call, size, i); });
    case Kind::reduce:
      group.reduce(input, output, call.op, call.root, options);
      if (rank != call.root) return;
      return expect_output([&](std::size_t i) { return reduction(call, size, i); });
    case Kind::broadcast:
      group.broadcast(input, output, call.root, options);
      return expect_output([&](std::size_t i) { return term(call, call.root, i); });
    case Kind::all_gather:
      group.all_gather(input, output, options);
      return expect_output(
          [&](std::size_t i) { return term(call, static_cast<int>(i / count), i % count); });
    case Kind::reduce_scatter:
      group.reduce_scatter(input, output, call.op, options);
      return expect_output([&](std::size_t i) { return reduction(call, size, rank * count + i); });
    case Kind::barrier: group.barrier(options); return;
    case Kind::exchange:
      group.exchange(std::array{Outgoing{input, (rank + 1) % size}},
                     std::array{Incoming{output, previous}}, options);
      return expect_output([&](std::size_t i) { return term(call, previous, i); });
  }
}

class Player {
 public:
  Player(const Script& script, int rank, Logbook& logbook)
      : script_(script), rank_(rank), logbook_(logbook) {}

  void play(Store& store) {
    Communicator group = start(store);
    if (!group) return;
    ++logbook_.started;
    arm(Phase::calls);
    for (; group; ++shrinks_) {
      const std::optional<Error> error = work(group);
      if (!error) return linger();
      judge(*error);
      if (script_.overlaps || script_.first.phase == Phase::start_up) return;
      group = shrink(group, *error);
    }
  }

 private:
  void linger() const {
    if (timeout() != kStopTimeout || is_doomed(rank_)) return;
    ++logbook_.lingering;
    while (!logbook_.dismissed) std::this_thread::sleep_for(5ms);
  }

  bool is_victim(Fault fault, int rank) const {
    const auto hits = [&](const Strike& one) { return one.fault == fault && one.victim == rank; };
    return hits(script_.first) || (script_.second && hits(*script_.second));
  }

  bool is_doomed(int rank) const {
    const auto hits = [&](const Strike& one) { return one.is_fatal() && one.victim == rank; };
    return hits(script_.first) || (script_.second && hits(*script_.second));
  }

  std::chrono::milliseconds timeout() const {
    const bool stops = script_.first.fault == Fault::stop ||
                       (script_.second && script_.second->fault == Fault::stop);
    return stops ? kStopTimeout : kHang / 2;
  }

  // A timer of the kernel's strikes in the middle of whatever is going on.
  void arm(Phase phase) const {
    const Strike* strike = phase == script_.first.phase ? &script_.first : nullptr;
    if (phase == Phase::shrink && script_.second) strike = &*script_.second;
    if (strike == nullptr || strike->victim != rank_ || strike->fault > Fault::pause) return;
    std::signal(SIGUSR1, [](int) { _exit(0); });
    sigevent event{};
    event.sigev_notify = SIGEV_SIGNAL;
    event.sigev_signo =
        std::array{SIGKILL, SIGUSR1, SIGSTOP, SIGSTOP}[static_cast<int>(strike->fault)];
    const itimerspec once{{}, {0, std::chrono::nanoseconds(strike->delay).count() + 1}};
    timer_t timer{};
    EXPECT(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    EXPECT(timer_settime(timer, 0, &once, nullptr) == 0);
  }

  // The trial has a network of its own.
  const char* address_of(int rank) const {
    if (script_.first.fault != Fault::cut) return "127.0.0.1";
    return script_.is_far(rank) ? "10.9.0.2" : "10.9.0.1";
  }

  Communicator start(Store& store) {
    const bool cuts = script_.first.fault == Fault::cut;
    const Options options{
        .transport = script_.transport,
        .algorithm = script_.algorithm,
        .timeout = script_.first.phase == Phase::start_up ? kStartUpTimeout : kHang / 2,
        .interface_name = address_of(rank_),
        .link_timeout = cuts ? kLinkTimeout : kHang,
        .token = "of this trial"};
    arm(Phase::start_up);
    try {
      if (script_.by_store) return Context::from_store(store, rank_, script_.size, options).world();
      set_variable("RANK", std::to_string(rank_).c_str());
      set_variable("WORLD_SIZE", std::to_string(script_.size).c_str());
      set_variable("MASTER_ADDR", address_of(0));
      set_variable("MASTER_PORT", "29500");
      return Context::from_environment(options).world();
    } catch (const Error& error) {
      if (script_.first.phase != Phase::start_up) throw;
      judge(error);
      return {};
    }
  }

  Call call_for(const Communicator& group, int index) const {
    std::uint64_t bits = mix(mix(script_.seed, shrinks_), index);
    const auto draw = [&](std::uint64_t limit) { return (bits = mix(bits, 0)) % limit; };
    const std::size_t count = 1 + draw(std::array{4U, 200U, 5000U, 60'000U}[draw(4)]);
    Call call{static_cast<Kind>(draw(7)), count, static_cast<int>(draw(group.size()))};
    call.salt = static_cast<std::uint32_t>(bits);
    // The last call leaves no mismatch or abort unnoticed.
    if (index == kCalls - 1) call.kind = Kind::all_reduce;
    if (script_.first.fault != Fault::mismatch || shrinks_ != 0 || index != script_.first.call) {
      return call;
    }

    call.kind = static_cast<Kind>(draw(5));
    const bool rooted = call.kind == Kind::reduce || call.kind == Kind::broadcast;
    const bool reduces = call.kind != Kind::broadcast && call.kind != Kind::all_gather;
    const std::uint64_t how = draw(6);
    if (rank_ != script_.first.victim) return call;
    if (how == 0 && rooted) {
      call.root = (call.root + 1) % group.size();
    } else if (how == 1 && reduces) {
      call.op = Op::bit_xor;
    } else if (how == 2) {
      call.type = DataType::int32;
    } else if (how == 3) {
      call.kind = static_cast<Kind>((static_cast<int>(call.kind) + 1 + draw(5)) % 6);
    } else {
      call.count = how == 4 ? count + 1 : count > 1000 ? 1 : 50'000;
    }
    return call;
  }

  bool awaits_fault(const Communicator& group) const {
    const auto ranks = group.world_ranks();
    const auto far = [&](int rank) { return script_.is_far(rank); };
    return std::ranges::any_of(ranks, [&](int rank) { return is_doomed(rank); }) ||
           (std::ranges::any_of(ranks, far) && !std::ranges::all_of(ranks, far));
  }

  // Pairs of neighbours, and then the other pairs, so that each wait leads to the next group.
  std::vector<Communicator> chain_of_pairs(Communicator& world) const {
    std::vector<Communicator> pairs;
    for (const int parity : {0, 1}) {
      const int low = rank_ % 2 == parity ? rank_ : rank_ - 1;
      if (low >= 0 && low + 1 < world.size())
        pairs.push_back(world.subgroup(std::array{low, low + 1}));
    }
    return pairs;
  }

  // Returns the error that ends it, if one does.
  std::optional<Error> work(Communicator& group) {
    const Strike& strike = script_.first;
    std::vector<Communicator> groups =
        script_.overlaps ? chain_of_pairs(group) : std::vector{group};
    try {
      for (int index = 0; index < kCalls || awaits_fault(group); ++index) {
        if (shrinks_ == 0 && index == strike.call && rank_ == strike.victim) {
          if (strike.fault == Fault::leave) return std::nullopt;
          if (strike.fault == Fault::abort) group.abort("by the script");
        }
        for (Communicator& one : groups) {
          make(one, call_for(one, index), {.timeout = timeout()}, index % 3 == 0);
          ++logbook_.calls;
        }
      }
    } catch (const Error& error) {
      return error;
    }
    const bool noticed = shrinks_ != 0 || strike.fault == Fault::pause;
    expect(noticed, "the fault to be noticed", __FILE__, __LINE__);
    return std::nullopt;
  }

  bool is_fair(const Error& error) const {
    const Strike& first = script_.first;
    const int culprit = error.culprit();
    const bool starts = first.phase == Phase::start_up;
    // What a rank makes of the job after it was given up for lost is not asked.
    if (is_victim(Fault::stop, rank_)) return true;
    // A rank whose cable is pulled before it starts finds its own address gone, and blames nobody.
    if (culprit == Error::kNoRank) {
      return starts && script_.is_far(rank_) && error.code() == ErrorCode::invalid_setting;
    }
    if (first.fault == Fault::cut && script_.is_far(culprit) != script_.is_far(rank_)) {
      return error.code() == ErrorCode::peer_failed || starts;
    }
    // All ranks give one cause then: the unplugged host's own complaint, or both ends of the cut.
    if (first.fault == Fault::cut && starts) {
      return script_.is_far(culprit) ||
             std::string_view(error.what()).find("cannot be reached from") != std::string::npos;
    }
    switch (error.code()) {
      case ErrorCode::peer_failed:
        return is_doomed(culprit) &&
               (starts || !is_victim(Fault::stop, culprit) || script_.overlaps);
      case ErrorCode::timeout:
        return is_victim(Fault::stop, culprit) || (starts && is_doomed(culprit));
      case ErrorCode::aborted: return shrinks_ == 0 && is_victim(Fault::abort, culprit);
      case ErrorCode::mismatch:
        return shrinks_ == 0 && first.fault == Fault::mismatch &&
               (culprit == first.victim || script_.size == 2);
      default: return false;
    }
  }

  void judge(const Error& error) const {
    ++logbook_.errors;
    if (is_fair(error)) return;
    throw std::logic_error(fmt::format("wrong blame after {} shrinks: {}: {}", shrinks_,
                                       to_string(error.code()), error.what()));
  }

  // Returns an empty group if this rank is rightly left out.
  Communicator shrink(Communicator& group, const Error& cause) {
    if (shrinks_ == 0) arm(Phase::shrink);
    const auto ranks = group.world_ranks();
    const int place = static_cast<int>(std::ranges::find(ranks, cause.culprit()) - ranks.begin());
    const bool excludes = script_.excludes && cause.code() == ErrorCode::timeout &&
                          place != group.rank() && place != group.size();
    try {
      Communicator rest = group.shrink({std::span(&place, excludes ? 1 : 0), timeout()});
      unsigned members = 0;
      for (const int rank : rest.world_ranks()) members |= 1U << rank;
      unsigned first = 0;
      if (logbook_.groups.at(shrinks_).compare_exchange_strong(first, members) ||
          first == members) {
        return rest;
      }
      throw std::logic_error(fmt::format("survivors {:b} here, {:b} elsewhere", members, first));
    } catch (const Error& error) {
      // Whether it was the smaller side of a cut is for the parent to say.
      if (is_victim(Fault::stop, rank_) || script_.first.fault == Fault::cut) return {};
      throw std::logic_error(fmt::format("could not shrink: {}", error.what()));
    }
  }

  const Script& script_;
  const int rank_;
  Logbook& logbook_;
  int shrinks_ = 0;
};

}  // namespace

void play(const Script& script, int rank, Store& store, Logbook& logbook) {
  Player(script, rank, logbook).play(store);
}

}  // namespace ringfold::test::chaos
