// What ringfold costs the program that hosts it. Start it as the ranks of a job:
//
//   ringfold run --ranks 2 build/bin/footprint waiting|groups|crowding

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <string_view>
#include <thread>
#include <vector>

#include "ringfold/ringfold.hpp"
#include "tests/guest/footprint.hpp"

namespace {

using namespace std::chrono_literals;
using ringfold::Communicator;
using ringfold::test::processor_seconds;

double seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Prints the largest of the ranks' values.
void report(Communicator& world, const char* what, double value, const char* unit) {
  double most[] = {value};
  const std::string_view transport = world.all_reduce(most, ringfold::Op::max).transport;
  if (world.rank() == 0) std::printf("%s  %-36s %9.2f %s\n", transport.data(), what, most[0], unit);
}

// Rank 0 comes 10 s late to a barrier.
void waiting(Communicator& world) {
  constexpr auto kWait = 10s;
  for (const bool async : {false, true}) {
    world.barrier_async().wait();
    const double before = processor_seconds();
    if (world.rank() == 0) std::this_thread::sleep_for(kWait);
    if (async && world.rank() != 0) {
      ringfold::Request request = world.barrier_async();
      std::this_thread::sleep_for(kWait);
      request.wait();
    } else {
      world.barrier();
    }
    const double used = world.rank() == 0 ? 0 : processor_seconds() - before;
    report(world, async ? "non-blocking wait" : "blocking wait", 100 * used / kWait.count(),
           "% of a core");
  }
}

// 500 groups are made, sum 100 numbers, and are destroyed. Then 500 whose sums are mismatched.
void groups(Communicator& world) {
  constexpr int kGroups = 500;
  world.barrier();
  const long memory = ringfold::test::resident_kib();
  const ringfold::test::Footprint before;
  for (const bool failing : {false, true}) {
    std::vector<float> data(failing && world.rank() == 0 ? 101 : 100);
    std::vector<Communicator> all(kGroups);
    double time = -processor_seconds();
    for (Communicator& group : all) {
      group = world.duplicate();
      try {
        group.all_reduce(data);
      } catch (const ringfold::Error&) {
        if (!failing) throw;
      }
    }
    time += processor_seconds();
    const auto grown = static_cast<double>(ringfold::test::resident_kib() - memory);
    const auto opened =
        static_cast<double>(ringfold::test::Footprint().descriptors - before.descriptors);
    world.barrier();
    time -= processor_seconds();
    all.clear();
    time += processor_seconds();
    report(world, failing ? "a group that fails: processor time" : "a group: processor time",
           1e6 * time / kGroups, "us");
    report(world, "  memory", grown / kGroups, "KiB");
    report(world, "  descriptors, of all", opened, "");
  }
}

// For ranks that have fewer processors than they need, by affinity or by quota.
void crowding(Communicator& world) {
  constexpr int kCalls = 10'000;
  float data[2] = {};
  world.barrier();
  const double start = seconds();
  for (int call = 0; call < kCalls; ++call) world.all_reduce(data);
  report(world, "an all-reduce of 8 bytes", 1e6 * (seconds() - start) / kCalls, "us");
}

}  // namespace

int main(int count, char** arguments) try {
  const std::string_view name = count == 2 ? arguments[1] : "";
  const auto measure = name == "waiting"    ? waiting
                       : name == "groups"   ? groups
                       : name == "crowding" ? crowding
                                            : nullptr;
  if (measure == nullptr) {
    std::fputs("usage: footprint waiting|groups|crowding\n", stderr);
    return 2;
  }
  // Each group that fails would otherwise log its last calls.
  setenv("RINGFOLD_LOG", "off", 0);
  Communicator world = ringfold::Context::from_environment().world();
  measure(world);
} catch (const std::exception& error) {
  std::fprintf(stderr, "footprint: %s\n", error.what());
  return 1;
}
