// Large calls try each way of moving their bytes in turn, within their first 14.

#include "tests/collectives/layouts.hpp"
#include "tests/collectives/trial.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

constexpr int kCallsForEveryWay = 14;

void check_every_way(Communicator& world, Spec spec, Random& own) {
  Communicator group = world.duplicate();
  for (int call = 0; call < kCallsForEveryWay; ++call) {
    ++spec.salt;
    // A way is tried twice: once in place, if the collective can be.
    Placing placing = random_placing(own);
    placing.in_place = (call + world.rank()) % 2 == 0;
    Trial(spec, placing, group).run();
  }
}

TEST_CASE("every way of copying gives every collective's result") {
  const int ranks = GENERATE(2, 3);
  check_job(ranks, {.transport = "shm"}, [&](Communicator& world) {
    Random shared(seed());
    Random own(seed() + 1 + world.rank());
    for (const Form& form : kForms) {
      const std::vector<std::string> algorithms = algorithms_for(form.collective);
      for (const std::string& algorithm : algorithms) {
        if (!long_run() && algorithm != "auto" && shared() % (kSanitized ? 16 : 4) != 0) continue;
        // Each block has five slices and a part, so that some are refilled and some not.
        const bool cuts = form.kind == Kind::all_reduce || form.kind == Kind::reduce;
        const std::size_t count = (cuts ? ranks : 1) * (5 * 16384 + shared() % 16384);
        check_every_way(
            world,
            {.form = form, .algorithm = algorithm, .count = count, .root = 1, .seed = shared()},
            own);
      }
    }
  });
}

TEST_CASE("outputs and slots that are written past the caches are whole", "[unsanitized]") {
  check_job(GENERATE(2, 3), {.transport = "shm"}, [](Communicator& world) {
    Random own(seed() + world.rank());
    for (const Form& form : kForms) {
      if (form.uneven || form.kind < Kind::broadcast || form.kind == Kind::barrier) continue;
      const std::size_t count = (form.kind == Kind::broadcast ? 2 : 1) * ((1 << 20) + 77);
      check_every_way(world, {.form = form, .count = count, .seed = seed()}, own);
    }
  });
}

}  // namespace
}  // namespace ringfold::test
