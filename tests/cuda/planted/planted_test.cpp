// One ordinary job, run on modules that each have a bug of plant.cmake.

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "base/descriptor.hpp"
#include "tests/cuda/collectives/device_job.hpp"
#include "tests/cuda/collectives/device_trial.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

struct Outcome {
  std::string failures;
  // What the job wrote to stderr.
  std::string complaints;
};

void sum_small_and_large(Gpu& gpu) {
  Batch batch(gpu);
  for (int salt = 0; salt < 4; ++salt) {
    batch.add(sum_spec(60, "one_shot", salt));
    batch.add(sum_spec(10'000, "one_shot", salt));
  }
  batch.run();
}

Outcome run_with(const std::string& bug) {
  const detail::Descriptor log(memfd_create("stderr", 0));
  REQUIRE(log.get() >= 0);
  const auto set_up = [&] {
    set_variable("RINGFOLD_MODULE_PATH", (PLANTED_FOLDER "/" + bug).c_str());
    EXPECT(dup2(log.get(), STDERR_FILENO) >= 0);
    // A fault ends the process in the same way in every build, and leaves no core.
    std::signal(SIGSEGV, SIG_DFL);
    const rlimit none{0, 0};
    EXPECT(setrlimit(RLIMIT_CORE, &none) == 0);
  };
  Outcome outcome;
  outcome.failures = run_device_job({.ranks = 3, .set_up = set_up}, sum_small_and_large);
  outcome.complaints.resize(lseek(log.get(), 0, SEEK_END));
  REQUIRE(pread(log.get(), outcome.complaints.data(), outcome.complaints.size(), 0) >= 0);
  return outcome;
}

TEST_CASE("the module passes with no bug planted") {
  const Outcome outcome = run_with("none");
  CHECK_THAT(outcome.failures + outcome.complaints, Catch::Matchers::Equals(""));
}

TEST_CASE("a missing block barrier gives wrong sums, or a race where races are seen") {
  const Outcome outcome = run_with("missing_barrier");
  if (kThreadSanitizer) {
    CHECK_THAT(outcome.complaints, mentions("ThreadSanitizer: data race") && mentions("unpack"));
  } else {
    CHECK_THAT(outcome.failures, mentions(" 60 int32") && mentions("buffer is wrong"));
  }
}

TEST_CASE("a wrong index gives wrong sums") {
  CHECK_THAT(run_with("wrong_index").failures, mentions("buffer is wrong"));
}

TEST_CASE("a host read of device memory is a fault") {
  CHECK_THAT(run_with("host_read").failures, mentions("died of signal 11"));
}

// This processor orders the stores anyway, so the sums are right.
#if defined(__SANITIZE_THREAD__)
TEST_CASE("a relaxed flag store is a race on the payload") {
  CHECK_THAT(run_with("relaxed_flag").complaints,
             mentions("ThreadSanitizer: data race") && mentions("reduce_copy"));
}
#endif

}  // namespace
}  // namespace ringfold::test
