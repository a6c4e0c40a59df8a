// `ringfold train --min-ranks`, with ranks that really die.

#include <sys/time.h>

#include <csignal>

#include "json.hpp"
#include "tests/support/job.hpp"
#include "train/training.hpp"
#include "training_data.hpp"

using namespace ringfold;
using namespace ringfold::cli;
using namespace ringfold::test;
using nlohmann::json;

namespace {

constexpr int kRanks = 4;
constexpr int kEpochs = 4;
constexpr int kStepsAnEpoch = 3;

struct Death {
  int rank;
  int step;
  long microseconds_later;
};

void die_in(long microseconds) {
  std::signal(SIGALRM, [](int) { ::_exit(0); });
  const itimerval timer{.it_value = {.tv_usec = 1 + microseconds}};
  ::setitimer(ITIMER_REAL, &timer, nullptr);
}

// Epochs are so short that evaluating and saving take most of the time.
json train_with(const Workload& work, const std::filesystem::path& folder,
                const std::vector<Death>& deaths) {
  const std::string results = folder / "results.json";
  std::filesystem::remove(results);
  MemoryStore store;
  const std::string failures = run_ranks(kRanks, Ranks::processes, [&](int rank) {
    const Context context = start_context(store, rank, kRanks, on_loopback());
    Learner learner(context, context.world(), work, work.recipe);
    int steps = 0;
    learner.after_step = [&](const train::StepReport&) {
      for (const Death& death : deaths) {
        if (death.rank == rank && steps == death.step) die_in(death.microseconds_later);
        if (death.rank == rank && steps == death.step + kStepsAnEpoch) ::_exit(0);
      }
      ++steps;
    };
    const auto report = [&](const TrainResult& result) {
      std::ofstream(results + std::to_string(rank)) << to_json(result);
      std::filesystem::rename(results + std::to_string(rank), results);
    };
    run_training(
        learner, work,
        {.epochs = kEpochs, .checkpoint = folder / "saved", .min_ranks = 1, .report = report});
  });
  REQUIRE(failures == "");
  return json::parse(std::ifstream(results));
}

// `command` trains until the pipe that it prints to is full. Then `blow` is dealt.
std::string struck(const std::string& command, const std::string& blow) {
  return R"(A="$S --reproducible --epochs 60"
    ringfold train $A --json whole.json >/dev/null
    A="$A --checkpoint saved --json out.json"
    mkfifo pipe; { head -c 64000 /dev/zero; exec )" +
         command + R"(; } >pipe & job=$!
    children() { cat /proc/[0-9]*/stat 2>/dev/null | awk -v p=$1 '$4 == p { print $1 }'; }
    { until [ -e saved ]; do sleep 0.01; done; )" +
         blow + "; tr -d '\\0'; } <pipe; wait $job";
}

}  // namespace

TEST_CASE("deaths at any moment cost train no example and no bit", "[unsanitized]") {
  const Synthetic data;
  const std::string zero = GENERATE("0", "1");
  const Arguments arguments{{{"--data", data.folder()},
                             {"--hidden", "8"},
                             {"--batch", "250"},
                             {"--bucket-bytes", "100"},
                             {"--reproducible", ""},
                             {"--zero", zero}}};
  const Workload work(arguments, Job(arguments));
  const json unbroken = train_with(work, data.folder(), {});
  REQUIRE(unbroken.at("examples_seen") == kEpochs * kExamples);

  std::mt19937_64 random(seed());
  for (int trial = 0; trial < (long_run() ? 300 : 12); ++trial) {
    // Rank 0 is among the first to go, and the others go while the rest may still be recovering.
    const int step = static_cast<int>(random() % (kEpochs * kStepsAnEpoch));
    std::vector<Death> deaths(1 + trial / kRanks % 3);
    int rank = trial;
    for (Death& death : deaths) death = {rank++ % kRanks, step, static_cast<long>(random() % 4000)};
    const json result = train_with(work, data.folder(), deaths);
    INFO("--zero " << zero << ", trial " << trial << ": " << result);
    for (const char* key : {"parameters_hash", "examples_seen", "steps", "test_accuracy"})
      CHECK(result.at(key) == unbroken.at(key));
    REQUIRE(result.at("history").size() == kEpochs);
    for (int epoch = 0; epoch < kEpochs; ++epoch)
      CHECK(result["history"][epoch].at("loss") == unbroken["history"][epoch].at("loss"));
    if (step + kStepsAnEpoch < kEpochs * kStepsAnEpoch) CHECK(!result.at("recoveries").empty());
  }
}

TEST_CASE("train --zero does not recover from another run's checkpoint", "[unsanitized]") {
  const Synthetic data;
  const Arguments arguments{
      {{"--data", data.folder()}, {"--hidden", "8"}, {"--batch", "250"}, {"--zero", "1"}}};
  const Workload work(arguments, Job(arguments));
  const std::filesystem::path& folder = data.folder();
  train_with(work, folder, {});

  MemoryStore store;
  const std::string failures = run_ranks(2, Ranks::processes, [&](int rank) {
    const Context context = start_context(store, rank, 2, on_loopback());
    Learner learner(context, context.world(), work, work.recipe);
    learner.after_step = [&](const train::StepReport&) {
      if (rank == 0) return;
      std::filesystem::rename(folder / "saved", folder / "own");
      ::_exit(0);
    };
    run_training(learner, work, {.epochs = kEpochs, .checkpoint = folder / "own", .min_ranks = 1});
  });
  CHECK_THAT(failures, mentions("saved after 4 epochs and 0 steps, and not by this run"));
}

TEST_CASE("train goes on without a silent host only with --allow-minority", "[unsanitized]") {
  const Synthetic data;
  const std::string flag = GENERATE("", "--allow-minority");
  Shell shell(data.with(struck(R"(env RINGFOLD_TIMEOUT=2 RINGFOLD_IFNAME=lo \
               ringfold run --ranks 2 --min-ranks 1 --grace 0 -- \
               sh -c 'echo $$ >pid$RANK; RINGFOLD_HOST_ID=host$RANK exec "$@"' _ \
               ringfold train $A --min-ranks 1 )" +
                                   flag,
                               "kill -STOP $(cat pid0)")));
  CHECK((shell.wait() == 0) == !flag.empty());
  CHECK_THAT(shell.err(), mentions(flag.empty() ? "too few ranks" : "going on without rank 0"));
}

TEST_CASE("train --min-ranks goes on without a killed rank, and says so", "[unsanitized]") {
  const Synthetic data;
  Shell shell(data.with(struck("ringfold train $A --ranks 4 --min-ranks 3",
                               "kill -KILL $(children $(children $job) | tail -n 1)")));
  const json result = json_of(shell);
  CHECK(result.at("parameters_hash") == json::parse(shell.file("whole.json"))["parameters_hash"]);
  CHECK(result.at("examples_seen") == 60 * kExamples);
  REQUIRE(result.at("recoveries").size() == 1);
  const std::string lost = "rank " + result["recoveries"][0].at("lost").at(0).dump();
  CHECK_THAT(shell.err(), mentions(lost + " was killed by signal 9") &&
                              mentions("going on without " + lost + ", on 3 ranks"));
  CHECK_THAT(shell.out(), mentions("Ranks left       3 of 4"));
  CHECK(shell.all_gone());
}

TEST_CASE("train --min-ranks goes on without a stopped rank 0", "[unsanitized]") {
  const Synthetic data;
  Shell shell(data.with(struck(R"(env RINGFOLD_TIMEOUT=2 ringfold run --ranks 2 --min-ranks 1 -- \
               sh -c 'echo $$ >pid$RANK; exec "$@"' _ ringfold train $A --min-ranks 1)",
                               "kill -STOP $(cat pid0)")));
  const json result = json_of(shell);
  CHECK(result.at("parameters_hash") == json::parse(shell.file("whole.json"))["parameters_hash"]);
  CHECK(result.at("recoveries").at(0).at("lost") == json{0});
  CHECK_THAT(shell.err(), mentions("going on without rank 0") && mentions("rank 0 is stopped"));
  CHECK(shell.all_gone());
}

TEST_CASE("train ends when fewer than --min-ranks are left", "[unsanitized]") {
  const Synthetic data;
  Shell shell(data.with(struck(R"(ringfold run --ranks 2 --min-ranks 1 -- \
               sh -c 'echo $$ >pid$RANK; exec "$@"' _ ringfold train $A --min-ranks 2)",
                               "kill -KILL $(cat pid1)")));
  CHECK(shell.wait() != 0);
  CHECK_THAT(shell.err(), mentions("that leaves 1 rank, and --min-ranks is 2"));
  CHECK(!shell.has_file("out.json"));
}
