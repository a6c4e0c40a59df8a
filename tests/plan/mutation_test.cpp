// Some changes to a plan are harmless, so each mutant that is proved has to run right as well.

#include "tests/plan/simulation.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/ranks.hpp"

namespace ringfold::test {
namespace {

using namespace detail;

class Mutator {
 public:
  explicit Mutator(std::mt19937& random) : random_(random) {}

  int below(std::size_t limit) { return static_cast<int>(random_() % limit); }

  template <typename Range>
  auto& any_of(Range& items) {
    return items[below(items.size())];
  }

  void mutate(Plans& plans) {
    Plan& plan = any_of(plans.of);
    Lane& lane = any_of(plan.lanes);
    const auto step = lane.steps.begin() + below(lane.steps.size());
    std::vector<Operand>& side = below(2) == 0 ? step->sources : step->destinations;
    switch (below(11)) {
      case 0: lane.steps.erase(step); break;
      case 1: lane.steps.insert(step, Step(*step)); break;
      case 2: std::swap(*step, any_of(lane.steps)); break;
      case 3: side.erase(side.begin() + below(side.size())); break;
      case 4: std::reverse(side.begin(), side.end()); break;
      case 5: any_of(side).place = static_cast<Place>(below(3)); break;
      case 6: any_of(side) = peer(below(plans.of.size())); break;
      case 7: any_of(step->blocks) = below(plan.blocks); break;
      case 8: step->completes = !step->completes; break;
      case 9: step->lending = Lending::always; break;
      default: {
        Lane apart{lane.channel, {*step}};
        lane.steps.erase(step);
        plan.lanes.push_back(std::move(apart));
      }
    }
  }

 private:
  std::mt19937& random_;
};

TEST_CASE("a mutant of a real plan is rejected, or else runs right") {
  std::mt19937 random(3);
  Mutator mutator(random);
  const auto all = algorithms();
  const int mutants = long_run() ? 300'000 : 10'000;
  int rejected = 0;
  int harmless = 0;
  for (int mutant = 0; mutant < mutants; ++mutant) {
    const Algorithm& algorithm = *mutator.any_of(all);
    const Collective collective = mutator.any_of(algorithm.methods).collective;
    const int ranks = 2 + mutator.below(5);
    std::vector<int> hosts(ranks);
    for (int& host : hosts) host = mutator.below(3);
    const Plans real = real_plans(algorithm.name, collective, ranks, mutator.below(ranks), hosts);
    Plans plans = real;
    mutator.mutate(plans);
    if (plans.of == real.of) continue;

    CAPTURE(mutant, algorithm.name, to_string(collective), ranks);
    if (const std::string fault = plans.fault(); !fault.empty()) {
      REQUIRE(fault.starts_with("rank "));
      ++rejected;
      continue;
    }
    ++harmless;
    for (int run = 0; run < 8; ++run) REQUIRE(runs_right(plans, run % 2 == 0, random));
  }
  CHECK(rejected > mutants / 2);
  CHECK(harmless > mutants / 100);
}

TEST_CASE("the simulation sees a race that only some schedules show") {
  std::mt19937 random(3);
  Plans plans = real_plans("one_shot", Collective::all_reduce, 2);
  const auto right_runs = [&] {
    int right = 0;
    for (int run = 0; run < 50; ++run) right += runs_right(plans, true, random) ? 1 : 0;
    return right;
  };
  CHECK(right_runs() == 50);
  plans.steps(0)[0].lending = Lending::always;
  CHECK(right_runs() < 50);
}

}  // namespace
}  // namespace ringfold::test
