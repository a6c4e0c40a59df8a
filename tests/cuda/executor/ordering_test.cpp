#include <algorithm>

#include "ringfold/error.hpp"
#include "tests/cuda/executor/rig.hpp"
#include "tests/support/catch.hpp"

namespace {
bool ignores_waits = false;
}

// The linker routes the executor's waits through here, so that a test can take them away.
extern "C" cudaError_t __real_cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned);
extern "C" cudaError_t __wrap_cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event,
                                                  unsigned flags) {
  return ignores_waits ? cudaSuccess : __real_cudaStreamWaitEvent(stream, event, flags);
}

namespace ringfold::test {
namespace {

using device::check;
using Graph = std::unique_ptr<CUgraph_st, device::Releaser<cudaGraphDestroy>>;
using Replay = std::unique_ptr<CUgraphExec_st, device::Releaser<cudaGraphExecDestroy>>;

Graph capture(cudaStream_t stream, const std::function<void()>& enqueue) {
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), "beginning a capture");
  enqueue();
  cudaGraph_t graph = nullptr;
  check(cudaStreamEndCapture(stream, &graph), "ending a capture");
  return Graph(graph);
}

Replay instantiate(const Graph& graph) {
  cudaGraphExec_t replay = nullptr;
  check(cudaGraphInstantiate(&replay, graph.get(), 0), "instantiating a graph");
  return Replay(replay);
}

void follow(cudaStream_t follower, cudaStream_t leader) {
  const device::OwnedEvent event = device::make_event();
  check(cudaEventRecord(event.get(), leader), "recording an event");
  check(cudaStreamWaitEvent(follower, event.get(), 0), "waiting for an event");
}

// Rank 0 makes its calls in the way that is being tested, and only when the first of them is
// waiting does rank 1 make its own. Each call doubles a value, and adds its own number.
class Chain {
 public:
  explicit Chain(Rig& rig) : rig_(rig), value_(rig.allocate<std::uint32_t>(1)) {}

  void call(cudaStream_t stream, const std::shared_ptr<void>& resources = {}) const {
    device::Launch launch = rig_.sum(0, value_, value_, 1);
    launch.reduction = premultiplied_sum(2);
    launch.stream = stream;
    rig_.executor(0).launch(launch, resources);
  }

  void answer(std::uint32_t calls) const {
    REQUIRE(eventually([&] { return load(rig_.status(0).blocks[0].waiting) != 0; }));
    std::uint32_t expected = 0;
    for (std::uint32_t number = 1; number <= calls; ++number) {
      auto* const term = rig_.allocate<std::uint32_t>(1);
      *term = number;
      rig_.launch(1, rig_.sum(1, term, term, 1));
      expected = 2 * expected + number;
    }
    REQUIRE(eventually([&] { return rig_.executor(0).drained(); }));
    CHECK(load(rig_.status(0).ended) == calls);
    CHECK(load(rig_.status(0).calls) == calls);
    CHECK(*value_ == expected);
  }

 private:
  Rig& rig_;
  std::uint32_t* value_;
};

TEST_CASE("launches on several streams run in the order of their calls") {
  Rig rig({});
  const Chain chain(rig);
  cudaStream_t other = rig.add_stream(0);
  for (cudaStream_t stream : {rig.stream(0), other, other, cudaStream_t{}, rig.stream(0)}) {
    chain.call(stream);
  }
  chain.answer(5);
}

TEST_CASE("a new stream is not taken for one that had its address") {
  Rig rig({});
  const Chain chain(rig);
  for (int call = 0; call < 3; ++call) chain.call(device::make_stream().get());
  chain.answer(3);
}

TEST_CASE("a launch allocates nothing, copies nothing and waits for nothing") {
  Rig rig({});
  const Chain chain(rig);
  sim::Counters expected = sim::counters(sim::Callers::this_thread);
  expected.launches += 3;
  for (int call = 0; call < 3; ++call) chain.call(rig.stream(0));
  CHECK(sim::counters(sim::Callers::this_thread) == expected);
  CHECK(sim::calls("cudaStreamWaitEvent") == 1);
  chain.answer(3);
}

TEST_CASE("replays keep their place among plain launches, and announce themselves") {
  Rig rig({.geometry = {.blocks = 1, .threads = 2, .slot_bytes = 4096}, .proxied = true});
  const Chain chain(rig);
  cudaStream_t other = rig.add_stream(0);
  const Replay replay = instantiate(capture(other, [&] {
    chain.call(other);
    chain.call(other);
  }));
  CHECK(rig.announcements() == 0);
  for (int round = 0; round < 2; ++round) {
    chain.call(rig.stream(0));
    check(cudaGraphLaunch(replay.get(), other), "replaying a graph");
  }
  chain.call(rig.stream(0));
  chain.answer(7);
  CHECK(rig.announcements() == 7);
}

TEST_CASE("launches in the branches of one graph run in order") {
  Rig rig({});
  const Chain chain(rig);
  cudaStream_t trunk = rig.stream(0);
  cudaStream_t branch = rig.add_stream(0);
  const Replay replay = instantiate(capture(trunk, [&] {
    follow(branch, trunk);
    for (cudaStream_t stream : {branch, trunk, branch}) chain.call(stream);
    follow(trunk, branch);
  }));
  check(cudaGraphLaunch(replay.get(), trunk), "replaying a graph");
  chain.answer(3);
}

TEST_CASE("a graph holds its resources for as long as it could run") {
  Rig rig({});
  const Chain chain(rig);
  std::shared_ptr<void> resources = std::make_shared<int>();
  const std::weak_ptr<void> watched = resources;
  Replay replay =
      instantiate(capture(rig.stream(0), [&] { chain.call(rig.stream(0), resources); }));
  resources.reset();
  check(cudaGraphLaunch(replay.get(), rig.stream(0)), "replaying a graph");
  chain.answer(1);
  CHECK_FALSE(watched.expired());
  replay.reset();
  CHECK(eventually([&] { return watched.expired(); }));
}

TEST_CASE("a graph keeps its own table") {
  Rig rig({.ranks = 1});
  constexpr std::size_t kMoves = 100;
  auto* const source = rig.allocate<std::byte>(kMoves);
  std::fill_n(source, kMoves, std::byte{1});
  const auto copy_to = [&](std::byte* destination) {
    std::vector<device::Move> moves;
    for (std::size_t i = 0; i < kMoves; ++i) moves.push_back({source + i, destination + i, 1, 0});
    rig.launch(0, moves);
  };
  auto* const replayed = rig.allocate<std::byte>(kMoves);
  const Replay replay = instantiate(capture(rig.stream(0), [&] { copy_to(replayed); }));
  copy_to(rig.allocate<std::byte>(kMoves));
  check(cudaGraphLaunch(replay.get(), rig.stream(0)), "replaying a graph");
  rig.finish();
  CHECK(std::equal(source, source + kMoves, replayed));
}

TEST_CASE("launches that overlap all the same are a fault") {
  Rig rig({.transfers = true});
  auto* const data = rig.allocate<std::uint32_t>(1);
  rig.launch(0, rig.sum(0, data, data, 1));
  device::Status& status = rig.status(0);
  REQUIRE(eventually([&] { return load(status.blocks[0].waiting) != 0; }));

  auto* const bytes = rig.allocate<std::byte>(2);
  bytes[0] = std::byte{1};
  const std::vector<device::Move> moves(GENERATE(1, 100), {bytes, bytes + 1, 1, 0});
  cudaStream_t other = rig.add_stream(0);
  ignores_waits = true;
  rig.executor(0).launch(device::Batch{moves, {}, other}, {});
  ignores_waits = false;
  rig.finish(0);
  check(cudaStreamSynchronize(other), "waiting for a stream");
  CHECK(device::Fault{load(status.blocks[0].fault)} == device::Fault::overlap);
  CHECK(bytes[1] == std::byte{});
  CHECK(load(status.ended) == 2);
  CHECK(load(status.calls) == 0);
}

TEST_CASE("a stream of another device is refused, and nothing is enqueued") {
  Rig rig({.proxied = true});
  const Chain chain(rig);
  try {
    chain.call(rig.stream(1));
    FAIL("the launch was accepted");
  } catch (const Error& error) {
    CHECK(error.code() == ErrorCode::invalid_argument);
    CHECK_THAT(error.what(), mentions("belongs to device 1"));
  }
  CHECK(rig.announcements() == 0);
  chain.call(rig.stream(0));
  chain.answer(1);
}

}  // namespace
}  // namespace ringfold::test
