#pragma once

#include <array>
#include <map>
#include <vector>

#include "engine/executor/copy_tuner.hpp"
#include "engine/executor/executor.hpp"
#include "engine/executor/selector.hpp"
#include "engine/roster.hpp"
#include "ringfold/request.hpp"

namespace ringfold::detail {

// Takes a group's collectives, one at a time, from checked arguments to a report: it numbers the
// call, chooses the algorithm, keeps the programs and runs the executor.
class CollectiveRunner {
 public:
  explicit CollectiveRunner(Roster& roster);

  const Selector& selector() const { return selector_; }

  // Starts the call, or goes on with it. For `patience`, see Executor::start().
  Progress advance(const Call& call, CallReport& report, unsigned patience);

  bool running() const { return running_; }
  // Of the running call, or else the last one.
  std::uint64_t call_number() const { return call_number_; }
  std::uint64_t last_finished() const { return last_finished_; }
  // Of the running call, as all ranks should have it.
  const Signature& signature() const { return signature_; }
  std::vector<int> awaited_peers() { return executor_.awaited_peers(); }

 private:
  void prepare(const Call& call);
  void choose_copying(const Call& call, std::size_t bytes, Executor::Task& task);
  Program& program_for(const Signature& call, std::size_t bytes);
  void record_trial();
  void look_before_sending();

  Roster& roster_;
  Selector selector_;
  std::vector<CopyTuner> copy_tuners_;
  // By collective, algorithm and root.
  std::map<std::array<int, 3>, Program> programs_;
  Executor executor_;

  // A small call that is like the one before finds the executor ready for it.
  Signature prepared_for_;
  std::string_view algorithm_name_;
  std::uint64_t bound_bytes_ = 0;
  // The size of the running call if the copy tuner wants its time, or 0.
  std::size_t trial_bytes_ = 0;
  Copying copying_ = Copying::plain;

  Signature signature_;
  // Digests of its arguments, and of those of all calls before it.
  std::uint64_t fingerprint_ = 0;
  std::uint64_t history_ = 0;
  // It receives nothing, and so would hear of no trouble.
  bool only_sends_ = false;
  // The first and the last of the latest run of such calls.
  std::uint64_t first_only_sending_ = 0;
  std::uint64_t last_only_sending_ = 0;

  std::uint64_t calls_started_ = 0;
  std::uint64_t call_number_ = 0;
  std::uint64_t last_finished_ = 0;
  bool running_ = false;
};

}  // namespace ringfold::detail
