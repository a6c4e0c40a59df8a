// The tuner is given made-up times, so nothing here depends on the machine.

#include "engine/executor/fill_tuner.hpp"

#include <functional>
#include <map>

#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

using detail::Copying;
using detail::FillTuner;
using Times = std::function<double(Copying)>;

constexpr std::size_t kSlice = std::size_t{64} << 10;
constexpr int kFillsBetweenTrials = FillTuner::kBytesBetweenTrials / kSlice;
constexpr int kFillsToSettle = kFillsBetweenTrials + 12;

// Returns how many of the fills that were no trial went each way.
std::map<Copying, int> fill(FillTuner& tuner, int fills, const Times& time) {
  std::map<Copying, int> counts;
  for (int i = 0; i < fills; ++i) {
    const auto [copying, timed] = tuner.choose(kSlice);
    if (timed) {
      tuner.record(kSlice, time(copying));
    } else {
      ++counts[copying];
    }
  }
  return counts;
}

Times favouring(Copying fastest) {
  return [=](Copying copying) { return copying == fastest ? 1 : 3; };
}

TEST_CASE("a sender finds the fastest fill within one interval of a change") {
  FillTuner tuner;
  for (int offset = 0; offset < kFillsToSettle; ++offset) {
    for (const Copying fastest : {Copying::plain, Copying::streamed, Copying::prefetched}) {
      fill(tuner, kFillsToSettle, favouring(fastest));
      const std::map<Copying, int> expected{{fastest, kFillsBetweenTrials}};
      CHECK(fill(tuner, kFillsBetweenTrials + 3, favouring(fastest)) == expected);
      fill(tuner, offset, favouring(fastest));
    }
  }
}

TEST_CASE("a sender keeps its fill unless another is clearly faster, for the reader too") {
  FillTuner tuner;
  const auto time = [](Copying copying) {
    return copying == Copying::plain ? 0.9 : copying == Copying::streamed ? 0.6 : 1;
  };
  const std::map<Copying, int> counts = fill(tuner, 10 * kFillsBetweenTrials, time);
  CHECK(counts.size() == 1);
  CHECK(counts.contains(Copying::prefetched));
}

TEST_CASE("a sender streams when that takes half the time") {
  FillTuner tuner;
  const auto time = [](Copying copying) { return copying == Copying::streamed ? 1 : 2; };
  fill(tuner, kFillsToSettle, time);
  const std::map<Copying, int> expected{{Copying::streamed, kFillsBetweenTrials}};
  CHECK(fill(tuner, kFillsBetweenTrials + 3, time) == expected);
}

TEST_CASE("a sender keeps its fill through disturbances that do not come in a row") {
  FillTuner tuner;
  int timed = 0;
  const auto time = [&](Copying copying) {
    return ++timed % 4 == 0 ? 100 : favouring(Copying::prefetched)(copying);
  };
  const std::map<Copying, int> counts = fill(tuner, 100 * kFillsBetweenTrials, time);
  CHECK(counts.size() == 1);
  CHECK(counts.contains(Copying::prefetched));
}

TEST_CASE("a sender keeps its fill through two lost trials") {
  FillTuner tuner;
  int timed = 0;
  const auto time = [&](Copying copying) {
    return favouring(++timed <= 6 ? Copying::plain : Copying::prefetched)(copying);
  };
  CHECK(!fill(tuner, kFillsToSettle, time).contains(Copying::plain));
  CHECK(timed == 9);
}

TEST_CASE("a sender does not time a short fill, and goes on with its trial after it") {
  FillTuner tuner;
  int fills = 0;
  while (!tuner.choose(kSlice).timed) REQUIRE(++fills <= kFillsBetweenTrials);
  tuner.record(kSlice, 1);
  CHECK(!tuner.choose(100).timed);
  const auto [copying, timed] = tuner.choose(kSlice);
  CHECK(timed);
  CHECK(copying == Copying::prefetched);
}

}  // namespace
}  // namespace ringfold::test
