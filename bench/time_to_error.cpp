// How long after a fault the last of the other ranks has its error. Four processes, on loopback or
// on two private network namespaces.

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <vector>

#include "tests/support/job.hpp"
#include "tests/support/two_hosts.hpp"

namespace {

using namespace ringfold;
using namespace ringfold::test;
using Clock = std::chrono::steady_clock;

constexpr int kRanks = 4;
constexpr int kVictim = 0;
constexpr int kLate = 1;

enum class Fault { kill, leave, count, algorithm, cut };

struct Scene {
  const char* name;
  Fault fault;
  // Another rank does not make the call.
  bool one_is_late = false;
  int trials = 10;
};

struct Moments {
  std::atomic<Clock::time_point> fault;
  std::atomic<Clock::time_point> errors[kRanks];
};

void play(const Scene& scene, Communicator& world, Moments& moments, SharedCount& told,
          const TwoHosts* hosts) {
  const int rank = world.rank();
  Communicator group = world.duplicate();
  std::vector<float> data(1000);
  group.all_reduce(data, Op::sum, {.algorithm = "ring"});
  if (rank == kVictim) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    if (hosts != nullptr) hosts->cut();
    moments.fault = Clock::now();
    if (scene.fault == Fault::kill) raise(SIGKILL);
    if (scene.fault == Fault::leave) group = {};
    if (scene.fault == Fault::count) data.pop_back();
  }
  if (group && (!scene.one_is_late || rank != kLate)) {
    const bool other = scene.fault == Fault::algorithm && rank == kVictim;
    try {
      group.all_reduce(data, Op::sum, {.algorithm = other ? "tree" : "ring"});
    } catch (const Error& error) {
      moments.errors[rank] = Clock::now();
      EXPECT(error.culprit() == kVictim || rank == kVictim);
    }
    EXPECT(moments.errors[rank].load() != Clock::time_point{});
    if (rank != kVictim) told.add();
  }
  told.reach(kRanks - (scene.one_is_late ? 2 : 1));
}

double milliseconds_to_error(const Scene& scene, const char* transport) {
  auto* moments = new (map_shared(sizeof(Moments))) Moments{};
  MemoryStore store;
  SharedCount told;
  const auto job = [&](const TwoHosts* hosts) {
    return run_ranks(kRanks, Ranks::processes, [&](int rank) {
      if (hosts != nullptr) hosts->move_to(rank == kVictim ? 1 : 0);
      const Options options{.transport = transport, .interface_name = hosts ? "wire" : "lo"};
      Communicator world = Context::from_store(store, rank, kRanks, options).world();
      play(scene, world, *moments, told, hosts);
    });
  };
  const std::string failures =
      scene.fault != Fault::cut
          ? job(nullptr)
          : run_on_two_hosts([&](const TwoHosts& hosts) { EXPECT(job(&hosts).empty()); });
  if (failures != (scene.fault == Fault::kill ? "rank 0 died of signal 9\n" : "")) {
    throw std::runtime_error(failures);
  }
  Clock::duration longest{};
  for (int rank = 1; rank < kRanks; ++rank) {
    longest = std::max(longest, moments->errors[rank].load() - moments->fault.load());
  }
  munmap(moments, sizeof *moments);
  return std::chrono::duration<double, std::milli>(longest).count();
}

}  // namespace

int main(int argc, char** argv) try {
  setenv("RINGFOLD_LOG", "off", 0);
  constexpr Scene kScenes[] = {{"killed", Fault::kill},
                               {"killed, one late", Fault::kill, true, 3},
                               {"left", Fault::leave},
                               {"other count", Fault::count},
                               {"other algorithm", Fault::algorithm, false, 3},
                               {"cut off", Fault::cut, false, 1}};
  if (argc < 2) throw std::runtime_error("usage: time_to_error TRANSPORT...");
  for (const char* transport : std::span(argv + 1, argc - 1)) {
    for (const Scene& scene : kScenes) {
      if (scene.fault == Fault::cut && transport == std::string_view("shm")) continue;
      double longest = 0;
      for (int trial = 0; trial < scene.trials; ++trial) {
        longest = std::max(longest, milliseconds_to_error(scene, transport));
      }
      fmt::print("{}, {}: {:.1f} ms, the longest of {}\n", transport, scene.name, longest,
                 scene.trials);
    }
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "time_to_error: {}\n", error.what());
  return 1;
}
