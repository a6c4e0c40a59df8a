// Device calls that are captured once and replayed.

#include <algorithm>

#include "device/mailbox.hpp"
#include "tests/collectives/layouts.hpp"
#include "tests/cuda/collectives/device_job.hpp"
#include "tests/cuda/collectives/device_trial.hpp"
#include "tests/cuda/collectives/messages.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

// Every form of collective, and an exchange. Another salt gives the same calls at the same
// addresses, with other values.
class Step {
 public:
  Step(Gpu& gpu, int salt) : gpu_(gpu), messages_(gpu) {
    gpu.clear();
    Random shared(seed() + gpu.ranks);
    Random own(seed() + 1 + gpu.rank);
    for (const Form& form : kForms) {
      const std::vector<std::string> algorithms = algorithms_for(form.collective);
      Spec spec = bounded_spec(form, gpu.ranks, 20'000, shared);
      spec.algorithm = algorithms[shared() % algorithms.size()];
      spec.count += 10;
      spec.salt = salt;
      trials_.emplace_back(gpu, gpu.world, spec, random_placing(own));
    }
    for (int rank = 0; rank < gpu.ranks; ++rank) messages_.add(rank, (rank + 1) % gpu.ranks, 3001);
    messages_.refill(salt);
  }

  void enqueue() {
    for (DeviceTrial& trial : trials_) trial.call(gpu_.on_stream());
    messages_.exchange(gpu_.stream);
  }

  void check(const std::function<void()>& run) {
    const std::uint64_t calls = gpu_.calls();
    gpu_.upload();
    call_and_check(gpu_, gpu_.world, run);
    gpu_.download();
    for (DeviceTrial& trial : trials_) trial.check();
    messages_.check();
    EXPECT(gpu_.calls() == calls + trials_.size() + messages_.ends());
  }

 private:
  Gpu& gpu_;
  std::deque<DeviceTrial> trials_;
  Messages messages_;
};

// As Step, but quick enough for many rounds: a flagged and a plain sum, and an exchange.
class SmallStep {
 public:
  SmallStep(Gpu& gpu, int salt) : gpu_(gpu), messages_(gpu) {
    gpu.clear();
    trials_.emplace_back(gpu, gpu.world, sum_spec(3, "one_shot", salt));
    trials_.emplace_back(gpu, gpu.world, sum_spec(5000, "ring", salt));
    for (int rank = 0; rank < gpu.ranks; ++rank) messages_.add(rank, (rank + 1) % gpu.ranks, 9001);
    messages_.refill(salt);
  }

  void enqueue() {
    for (DeviceTrial& trial : trials_) trial.call(gpu_.on_stream());
    messages_.exchange(gpu_.stream);
  }

  void check() {
    for (DeviceTrial& trial : trials_) trial.check();
    messages_.check();
  }

 private:
  Gpu& gpu_;
  std::deque<DeviceTrial> trials_;
  Messages messages_;
};

void check_replays(const Job& job) {
  check_device_job(job, [](Gpu& gpu) {
    // The counts that the graph was given are gone before it runs.
    const Graph graph(gpu.stream, [&] { Step(gpu, 0).enqueue(); });
    gpu.meet();
    for (int round = 1; round <= (kSanitized ? 3 : 5); ++round) {
      Step step(gpu, round);
      // In the second round, some ranks replay what the others call.
      const bool replays = round != 2 || gpu.rank % 2 == 0;
      step.check([&] {
        replays ? graph.replay(round == 3 ? gpu.other_stream : gpu.stream) : step.enqueue();
      });
      gpu.clear();
      if (round % 2 == 1) check_call(gpu, sum_spec(100));
    }
    gpu.meet();
  });
}

TEST_CASE("a graph of every call is replayed with fresh inputs, between plain calls") {
  const Path path = each_path();
  for (int ranks = 1; ranks <= 8; ++ranks) {
    if (long_run() || ranks == 3 || (!kSanitized && (ranks == 1 || ranks == 6))) {
      check_replays({.ranks = ranks, .path = path});
    }
  }
}

TEST_CASE("a graph is replayed where peer access and the proxy mix") {
  check_replays({.ranks = 4, .path = kMixed});
}

// Each round has at least one launch, and one message in each mailbox that it uses, and the counts
// wrap after 16. The burst is more than a mailbox holds, and its receiver comes last.
TEST_CASE("calls, sends and replays go on well past the wrap of the device's counts") {
  const Path path = GENERATE(kPeerAccess, kHostStaging, kProxy, kMixed);
  check_device_job({.ranks = path.host_of != nullptr ? 4 : 2, .path = path}, [](Gpu& gpu) {
    constexpr int kRounds = 2 * static_cast<int>(0 - detail::device::kFirstCount) + 1;
    const Graph graph(gpu.stream, [&] { SmallStep(gpu, 0).enqueue(); });
    gpu.meet();
    for (int round = 1; round <= kRounds; ++round) {
      SmallStep step(gpu, round);
      Messages burst(gpu);
      for (std::size_t count = 0; count <= detail::device::kSlots + 2; ++count) {
        burst.add(0, gpu.ranks - 1, (count + round) % 3 == 0 ? 3000 : count);
      }
      gpu.upload();
      call_and_check(gpu, gpu.world, [&] {
        (round + gpu.rank) % 3 == 0 ? step.enqueue() : graph.replay(gpu.stream);
        if (gpu.rank != 0) gpu.drain();
        burst.pass_one_by_one(gpu.stream);
      });
      gpu.download();
      step.check();
      burst.check();
    }
    gpu.meet();
  });
}

TEST_CASE("replays and plain calls follow each other with no wait between them") {
  check_device_job({.ranks = 2, .path = each_path()}, [](Gpu& gpu) {
    const Array data = gpu.take(5000, DataType::uint32);
    std::ranges::fill(data.as<std::uint32_t>(), 1);
    const auto double_it = [&](Stream stream) {
      gpu.world.all_reduce(data.device, Op::sum, {.stream = stream});
    };
    const Graph once(gpu.stream, [&] { double_it(gpu.stream); });
    const Graph twice(gpu.stream, [&] {
      double_it(gpu.stream);
      double_it(gpu.stream);
    });
    gpu.upload();
    gpu.meet();
    call_and_check(gpu, gpu.world, [&] {
      for (int round = 0; round < 5; ++round) {
        twice.replay(gpu.stream);
        double_it(gpu.stream);
        once.replay(gpu.stream);
        once.replay(gpu.stream);
      }
    });
    gpu.download();
    for (const std::uint32_t value : data.as<std::uint32_t>()) EXPECT(value == 1U << 25);
    gpu.meet();
  });
}

TEST_CASE("a graph that is never replayed leaves no trace") {
  check_device_job({.path = each_path()}, [](Gpu& gpu) {
    if (gpu.rank == 0) Graph(gpu.stream, [&] { Step(gpu, 0).enqueue(); });
    gpu.meet();
    gpu.clear();
    check_call(gpu, sum_spec(100));
    EXPECT(gpu.calls() == 1);
  });
}

TEST_CASE("a graph may be destroyed after its communicator") {
  check_device_job({.path = each_path()}, [](Gpu& gpu) {
    const Graph graph(gpu.stream, [&] { gpu.world.barrier(gpu.on_stream()); });
    gpu.meet();
    call_and_check(gpu, gpu.world, [&] { graph.replay(gpu.stream); });
    EXPECT(gpu.calls() == 1);
    gpu.meet();
    gpu.world = {};
  });
}

TEST_CASE("an abort ends a replay, and later replays do nothing") {
  check_device_job({.path = each_path()}, [](Gpu& gpu) {
    const Graph graph(gpu.stream, [&] { gpu.world.barrier(gpu.on_stream()); });
    gpu.meet();
    if (gpu.rank == 0) graph.replay(gpu.stream);
    gpu.meet();
    if (gpu.rank == 1) return gpu.world.abort("no replay here");
    for (int replay = 0; replay < 2; ++replay) {
      expect_blame(ErrorCode::aborted, 1, "no replay here",
                   [&] { call_and_check(gpu, gpu.world, [&] { graph.replay(gpu.stream); }); });
    }
    EXPECT(gpu.calls() == 0);
  });
}

}  // namespace
}  // namespace ringfold::test
