// What the library takes from its process and its machine, and gives back.

#include <fmt/core.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <set>

#include "tests/api/allocations.hpp"
#include "tests/api/checks.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

std::set<std::string> entries_of(const char* folder) {
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    names.insert(entry.path().filename());
  }
  return names;
}

std::vector<std::string> lines_with(const char* path, std::string_view text) {
  std::vector<std::string> lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.find(text) != std::string::npos) lines.push_back(line);
  }
  return lines;
}

// Leaves out the pages of files, whose share depends on what else the machine runs.
double proportional_mib() {
  double kib = 0;
  for (const std::string_view field : {"Pss_Anon:", "Pss_Shmem:"}) {
    kib += std::stod(lines_with("/proc/self/smaps_rollup", field).at(0).substr(field.size()));
  }
  return kib / 1024;
}

// All of the library's file counts against every rank.
double library_mib() {
  const std::string mapping = lines_with("/proc/self/maps", "/libringfold.so").at(0);
  return static_cast<double>(std::filesystem::file_size(mapping.substr(mapping.find('/')))) /
         (1 << 20);
}

TEST_CASE("the library adds at most 16 MiB to each of 8 ranks", "[unsanitized]") {
  constexpr int kRanks = 8;
  const std::size_t largest = std::size_t{long_run() ? 64U : 16U} << 20;
  const Options path = GENERATE(from_range(all_paths()));
  const std::vector<std::string> algorithms = all_algorithms();
  MemoryStore store;
  SharedCount barrier;
  check_ranks(kRanks, Ranks::processes, [&](int rank) {
    std::vector<std::uint8_t> data(largest, 1);
    barrier.meet(kRanks);
    const double before = proportional_mib();
    Communicator world = Context::from_store(store, rank, kRanks, on_loopback(path)).world();
    double most[] = {0};
    for (const std::string& algorithm : algorithms) {
      for (std::size_t bytes = 8; bytes <= largest; bytes *= 2) {
        const Buffer part(data.data(), bytes, DataType::uint8);
        // Several at once fill the channels' queues.
        std::vector<Request> requests(bytes <= 1 << 20 ? 4 : 1);
        for (Request& each : requests) {
          each = world.all_reduce_async(part, Op::sum, {.algorithm = algorithm});
        }
        for (Request& each : requests) each.wait();
        most[0] = std::max(most[0], proportional_mib() - before + library_mib());
      }
    }
    world.all_reduce(most, Op::max);
    if (rank == 0) fmt::print(stderr, "{}: at most {:.1f} MiB a rank\n", describe(path), most[0]);
    EXPECT(most[0] <= 16);
  });
}

TEST_CASE("killed ranks leave nothing in /dev/shm") {
  const std::set<std::string> before = entries_of("/dev/shm");
  SharedCount barrier;
  const auto body = [&](Communicator& world) {
    check_sum(world, 1'000'000);
    if (lines_with("/proc/self/maps", "/dev/shm/").empty()) {
      barrier.meet(2);
      raise(SIGKILL);
    }
  };
  CHECK(run_job(2, {.transport = "shm"}, body, Ranks::processes) ==
        "rank 0 died of signal 9\nrank 1 died of signal 9\n");
  // Other programs may be using the folder too.
  for (const std::string& name : entries_of("/dev/shm")) {
    if (!before.contains(name)) CHECK_THAT(name, !mentions("ringfold"));
  }
}

std::size_t count_mappings() {
  const auto count = [](std::string_view text) {
    return lines_with("/proc/self/maps", text).size();
  };
  // A sanitizer maps memory as it likes, and a heap that grows after fork() is listed twice.
  return kSanitized ? count("memfd:") : count("") - count("[heap]");
}

struct Holdings {
  bool operator==(const Holdings&) const = default;

  std::size_t descriptors = entries_of("/proc/self/fd").size();
  std::size_t threads = entries_of("/proc/self/task").size();
  std::size_t mappings = count_mappings();
};

TEST_CASE("a closed context gives back its descriptors, threads and mappings") {
  const Options options = on_loopback({.transport = GENERATE("shm", "tcp")});
  MemoryStore stores[6];
  check_ranks(3, Ranks::processes, [&](int rank) {
    // The C library keeps a thread's stack and heap for the next thread.
    mallopt(M_ARENA_MAX, 1);
    std::string first;
    std::thread([&] { first = std::to_string(gettid()); }).join();
    await([&] { return !entries_of("/proc/self/task").contains(first); });
    const Holdings before;
    for (MemoryStore& store : stores) {
      Communicator world = Context::from_store(store, rank, 3, options).world();
      Terms terms(world, 10'000);
      world.all_reduce_async(terms.values).wait();
      EXPECT(Holdings().descriptors > before.descriptors);
      if ((&store - stores) % 2 == 1) {
        expect_error(ErrorCode::mismatch, "count", [&] { check_sum(world, 10'000 + rank); });
      }
      world = Communicator();
      // A thread that was joined stays listed for a moment.
      await([&] { return Holdings() == before; });
    }
  });
}

TEST_CASE("small calls over shared memory allocate nothing", "[unsanitized]") {
  const std::vector<std::string> algorithms = all_algorithms();
  check_job(2, {.transport = "shm"}, [&](Communicator& world) {
    EXPECT(allocations_of_this_thread() > 0);
    std::vector<float> data(4096);
    for (const std::string& algorithm : algorithms) {
      // A call that waits long enough to sleep may allocate, so only prompt ones count.
      for (int prompt[] = {0}, round = 0; prompt[0] < 1000; ++round) {
        for (const std::size_t count : {2, 2, 256, 4096}) {
          const std::size_t before = allocations_of_this_thread();
          const auto start = std::chrono::steady_clock::now();
          world.all_reduce(std::span(data).first(count), Op::sum, {.algorithm = algorithm});
          if (round == 0 || std::chrono::steady_clock::now() - start > 900us) continue;
          EXPECT(allocations_of_this_thread() == before);
          ++prompt[0];
        }
        world.all_reduce(prompt, Op::max);
      }
    }
  });
}

TEST_CASE("the process keeps its own handling of signals") {
  const Options options = on_loopback({.transport = GENERATE("shm", "tcp")});
  MemoryStore store;
  check_ranks(2, Ranks::processes, [&](int rank) {
    const auto handling = [] {
      std::vector<std::uintptr_t> all;
      sigset_t blocked;
      pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
      for (int number = 1; number <= SIGSYS; ++number) {
        struct sigaction action {};
        sigaction(number, nullptr, &action);
        all.push_back(reinterpret_cast<std::uintptr_t>(action.sa_handler));
        all.push_back(sigismember(&blocked, number));
      }
      return all;
    };
    const auto before = handling();
    Communicator world = Context::from_store(store, rank, 2, options).world();
    Terms terms(world, 10);
    world.all_reduce_async(terms.values).wait();
    EXPECT(handling() == before);
  });
}

}  // namespace
}  // namespace ringfold::test
