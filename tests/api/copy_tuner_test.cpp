// The tuner is given made-up times, so nothing here depends on the machine.

#include "engine/executor/copy_tuner.hpp"

#include <functional>
#include <map>

#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

using detail::Copying;
using detail::CopyTuner;
using detail::SingleCopy;

constexpr std::size_t kBytes = std::size_t{4} << 20;

// Returns how many calls went each way.
std::map<Copying, int> run(CopyTuner& tuner, int calls, const std::function<double(Copying)>& time,
                           std::size_t bytes = kBytes) {
  std::map<Copying, int> counts;
  for (int call = 0; call < calls; ++call) {
    const auto [copying, timed] = tuner.choose(bytes);
    ++counts[copying];
    if (timed) tuner.record(bytes, copying, time(copying));
  }
  return counts;
}

TEST_CASE("the fastest way of copying is found, and found again when the machine changes") {
  CopyTuner tuner(SingleCopy::automatic, true);
  for (const Copying fastest :
       {Copying::streamed, Copying::plain, Copying::single_copy, Copying::prefetched}) {
    const auto time = [&](Copying copying) { return copying == fastest ? 1 : 1.3; };
    run(tuner, 2048, time);
    CHECK(run(tuner, 1024, time)[fastest] >= 1024 - 12);
  }
}

TEST_CASE("one trial is enough when the cores move apart, or together again") {
  CopyTuner tuner(SingleCopy::automatic, true);
  const auto near = [](Copying copying) { return copying == Copying::prefetched ? 1 : 2; };
  const auto apart = [](Copying copying) { return copying == Copying::streamed ? 2 : 4; };
  run(tuner, 4 + 1024, near);
  CHECK(run(tuner, 512, apart)[Copying::streamed] == 512 - 6);
  CHECK(run(tuner, 512, near)[Copying::prefetched] == 512 - 6);
}

TEST_CASE("one disturbed call does not change the way of copying") {
  for (int disturbed = 0; disturbed < 32; ++disturbed) {
    CopyTuner tuner(SingleCopy::automatic, true);
    int timed = 0;
    const auto time = [&](Copying copying) {
      return timed++ == disturbed ? 100 : copying == Copying::prefetched ? 1 : 1.1;
    };
    CHECK(run(tuner, 500, time)[Copying::prefetched] == 500 - 4 * 6);
  }
}

TEST_CASE("slots are streamed only in uncached calls that only copy, and only if that is faster") {
  const SingleCopy mode = GENERATE(SingleCopy::automatic, SingleCopy::off);
  const auto streamed_calls = [&](bool reduces, std::size_t bytes, double time) {
    CopyTuner tuner(mode, reduces);
    const auto times = [&](Copying way) { return way == Copying::streamed_slots ? time : 1; };
    return run(tuner, 64, times, bytes)[Copying::streamed_slots];
  };
  constexpr std::size_t kUncached = CopyTuner::kSmallestUncached;
  CHECK(streamed_calls(false, kUncached, 0.8) == 64 - 12);
  CHECK(streamed_calls(false, kUncached, 1.3) == 2);
  CHECK(streamed_calls(false, kUncached - 1, 0.8) == 0);
  CHECK(streamed_calls(true, kUncached, 0.8) == 0);
}

TEST_CASE("the setting of single copy is obeyed whatever the times") {
  const auto favours = [](bool single_copy) {
    return
        [=](Copying copying) { return (copying == Copying::single_copy) == single_copy ? 1 : 9; };
  };
  CopyTuner never(SingleCopy::off, false);
  CHECK(run(never, 600, favours(true))[Copying::single_copy] == 0);
  CopyTuner always(SingleCopy::on, false);
  CHECK(run(always, 600, favours(false))[Copying::single_copy] == 600);
}

}  // namespace
}  // namespace ringfold::test
