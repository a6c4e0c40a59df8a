// What a change adds to an 8-byte all-reduce: two builds of the library in one process, in
// alternating batches on the same two cores. The machine's moods are larger than most changes.

#include <dlfcn.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#include "ringfold/ringfold.h"

namespace {

// Each has contexts of its own, since where their memory happens to lie matters too.
constexpr int kRounds = 40;
constexpr int kBatches = 200;
constexpr int kCalls = 2000;

void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "beside_build: %s\n", what);
  std::_Exit(1);
}

#define FUNCTION(name) reinterpret_cast<decltype(&(name))>(find(#name))

class Build {
 public:
  explicit Build(const char* path) : library_(dlopen(path, RTLD_NOW | RTLD_LOCAL)) {
    if (library_ == nullptr) require(false, dlerror());
  }

  ringfold_unique_id make_id() const {
    ringfold_unique_id id;
    check(FUNCTION(ringfold_unique_id_create)(nullptr, &id));
    return id;
  }

  ringfold_comm join(const ringfold_unique_id& id, int rank) const {
    ringfold_context context = nullptr;
    ringfold_comm world = nullptr;
    check(FUNCTION(ringfold_context_from_unique_id)(&id, rank, 2, nullptr, &context));
    check(FUNCTION(ringfold_context_world)(context, &world));
    check(FUNCTION(ringfold_context_destroy)(context));
    return world;
  }

  void leave(ringfold_comm world) const { check(FUNCTION(ringfold_comm_destroy)(world)); }

  double nanoseconds_a_call(ringfold_comm world) const {
    const auto all_reduce = FUNCTION(ringfold_all_reduce);
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < kCalls; ++call) {
      float data[2] = {1, 2};
      check(all_reduce(world, data, data, 2, RINGFOLD_FLOAT32, RINGFOLD_SUM, nullptr, nullptr));
      require(data[1] == 4, "a sum is wrong");
    }
    const std::chrono::duration<double, std::nano> taken = std::chrono::steady_clock::now() - start;
    return taken.count() / kCalls;
  }

 private:
  void* find(const char* name) const {
    void* function = dlsym(library_, name);
    require(function != nullptr, "that is not libringfold");
    return function;
  }

  void check(ringfold_status status) const {
    if (status != RINGFOLD_OK) require(false, FUNCTION(ringfold_last_error)());
  }

  void* library_;
};

void bind_to(const cpu_set_t& allowed, int index) {
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed) || index-- != 0) continue;
    cpu_set_t one{};
    CPU_SET(cpu, &one);
    sched_setaffinity(0, sizeof one, &one);
  }
}

double quantile(std::vector<double> values, double share) {
  std::sort(values.begin(), values.end());
  return values[static_cast<std::size_t>(share * static_cast<double>(values.size()))];
}

}  // namespace

int main(int argc, char** argv) {
  require(argc == 3, "usage: beside_build OLD/libringfold.so NEW/libringfold.so");
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  require(CPU_COUNT(&allowed) >= 2, "it needs two processors");
  setenv("RINGFOLD_IFNAME", "lo", 1);
  const std::array builds{Build(argv[1]), Build(argv[2])};

  // The old time, the new time and their difference: by batch, and then the median of each round.
  using Figures = std::array<std::vector<double>, 3>;
  Figures rounds;
  for (int round = 0; round < kRounds; ++round) {
    const std::array ids{builds[0].make_id(), builds[1].make_id()};
    Figures batches;
    const auto run = [&](int rank) {
      bind_to(allowed, rank);
      const std::array worlds{builds[0].join(ids[0], rank), builds[1].join(ids[1], rank)};
      for (int batch = 0; batch < kBatches; ++batch) {
        std::array<double, 3> times{};
        for (const int which : {batch % 2, 1 - batch % 2}) {
          times[which] = builds[which].nanoseconds_a_call(worlds[which]);
        }
        times[2] = times[1] - times[0];
        for (int i = 0; i < 3 && rank == 0; ++i) batches[i].push_back(times[i]);
      }
      for (const int which : {0, 1}) builds[which].leave(worlds[which]);
    };
    std::thread partner(run, 1);
    run(0);
    partner.join();
    for (int i = 0; i < 3; ++i) rounds[i].push_back(quantile(batches[i], 0.5));
  }
  std::printf("old %.1f ns, new %.1f ns, added %.1f ns (quartiles of %d rounds: %.1f and %.1f)\n",
              quantile(rounds[0], 0.5), quantile(rounds[1], 0.5), quantile(rounds[2], 0.5), kRounds,
              quantile(rounds[2], 0.25), quantile(rounds[2], 0.75));
}
