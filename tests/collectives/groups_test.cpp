// Splitting, disagreement between ranks, the allocator, and the log.

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "tests/collectives/layouts.hpp"
#include "tests/collectives/trial.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

std::vector<int> members_of(Communicator& group, const Communicator& world) {
  const int own[] = {world.rank()};
  std::vector<int> members(group.size());
  group.all_gather(own, members);
  return members;
}

long status_kib(std::string_view field) {
  std::ifstream status("/proc/self/status");
  std::string line;
  while (std::getline(status, line) && !line.starts_with(field)) {
  }
  return std::stol(line.substr(field.size()));
}

std::ptrdiff_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

TEST_CASE("a split groups by colour, and orders by key and then by rank") {
  check_layout(7, all_layouts()[4], [](Communicator& world) {
    constexpr int kColors[] = {INT32_MAX, 0, kNoColor, 0, INT32_MAX, 0, 4};
    constexpr int kKeys[] = {INT32_MAX, 5, 0, -1, INT32_MIN, 5, 0};
    const std::vector<int> expected[] = {{4, 0}, {3, 1, 5}, {}, {3, 1, 5}, {4, 0}, {3, 1, 5}, {6}};
    const int rank = world.rank();
    Communicator part = world.split(kColors[rank], kKeys[rank]);
    EXPECT(static_cast<bool>(part) == (rank != 2));
    if (!part) return;
    Communicator copy = part.duplicate();
    part = {};
    EXPECT(members_of(copy, world) == expected[rank] && expected[rank][copy.rank()] == rank);
  });
}

TEST_CASE("hundreds of groups come and go with flat memory and descriptors") {
  const auto body = [](Context& context) {
    Communicator world = context.world();
    const auto cycle = [&](int groups) {
      for (int i = 0; i < groups; ++i) {
        Communicator part = world.split((world.rank() + i) % 3 / 2, i % 2 * -world.rank());
        check_sum(part, i % 4 == 0 ? 50'000 : 10);
        // Each rank sends, listens to all, or does neither, so channels are used from one end only.
        int unread[1000] = {};
        if (i % 3 == part.rank()) (void)part.send_async(unread, (part.rank() + 1) % part.size());
        if (i % 7 == part.rank()) (void)part.receive_async(unread, kAnySource, 1);
        if (i % 5 == 0) context.allocate(100'000);
      }
      world.barrier();
      return status_kib("RssAnon:") + status_kib("RssShmem:");
    };
    const long memory = cycle(100);
    const std::ptrdiff_t descriptors = open_descriptors();
    const long growth = cycle(kSanitized ? 100 : 1000) - memory;
    expect(kSanitized || growth < 1024, fmt::format("no growth, got {} KiB", growth), __FILE__,
           __LINE__);
    EXPECT(open_descriptors() == descriptors);
    world.barrier();
  };
  check_contexts(3, GENERATE(from_range(one_host_layouts())), body, Ranks::processes);
}

TEST_CASE("hundreds of groups may be alive at once, each with a call in flight") {
  check_layout(3, GENERATE(from_range(one_host_layouts())), [](Communicator& world) {
    std::vector<Terms> terms;
    std::vector<Communicator> groups;
    for (std::uint32_t i = 0; i < 300; ++i) {
      groups.push_back(world.duplicate());
      terms.emplace_back(world, 1 + 30 * i, i);
    }
    std::vector<Request> requests;
    for (int i = 0; i < 300; ++i) {
      const int which = world.rank() == 1 ? 299 - i : i;
      requests.push_back(groups[which].all_reduce_async(terms[which].values));
    }
    wait_all(requests);
    EXPECT(std::ranges::all_of(terms, &Terms::are_summed));
  });
}

TEST_CASE("a failure in one group leaves the others working") {
  check_layout(4, GENERATE(from_range(all_layouts())), [](Communicator& world) {
    Communicator half = world.split(world.rank() / 2);
    Communicator doomed = world.duplicate();
    Terms terms(world, 500'000);
    Request request = world.all_reduce_async(terms.values);
    if (world.rank() == 3) doomed.abort("enough");
    expect_blame(ErrorCode::aborted, 3, "enough", [&] { check_sum(doomed, 500'000); });
    if (world.rank() < 2) {
      expect_error(ErrorCode::mismatch, "count", [&] { check_sum(half, 5 + world.rank()); });
    } else {
      check_sum(half, 5);
    }
    request.wait();
    EXPECT(terms.are_summed());
    Communicator fresh = world.duplicate();
    check_sum(fresh, 500'000);
  });
}

// A rank that only sends may finish its call; then its next one fails.
void expect_mismatch(std::string_view text, const std::function<void(Communicator&)>& call) {
  INFO(text);
  for (const char* transport : {"shm", network_transport()}) {
    check_job_staying(3, {.transport = transport}, [&](Communicator& world) {
      const Error error = expect_error(ErrorCode::mismatch, "rank ", [&] {
        call(world);
        world.barrier();
      });
      const std::string_view message = error.what();
      expect(
          message.find(text) != std::string::npos || message.find("earlier") != std::string::npos,
          message, __FILE__, __LINE__);
    });
  }
}

TEST_CASE("collectives or roots that differ are an error on all ranks") {
  const std::size_t count = GENERATE(3, 600'000);
  const auto differ = [&](std::size_t usual, std::size_t odd, int odd_root) {
    return [=](Communicator& world) {
      const bool is_odd = world.rank() == 2;
      const Spec spec{
          .form = kForms[is_odd ? odd : usual], .count = count, .root = is_odd ? odd_root : 0};
      const auto trial = std::make_unique<Trial>(spec, Placing{}, world);
      trial->start().wait();
    };
  };
  expect_mismatch("all_gather", differ(0, 5, 0));
  expect_mismatch("reduce_scatter_v", differ(2, 3, 0));
  expect_mismatch("barrier", differ(4, 13, 0));
  for (const std::size_t rooted : {1, 4, 7, 9}) expect_mismatch("root", differ(rooted, rooted, 1));
}

TEST_CASE("uneven counts or element sizes that differ are an error on all ranks") {
  const std::size_t usual[] = {2, 2, 2};
  const std::size_t odd[] = {1, 3, 2};
  expect_mismatch("counts", [&](Communicator& world) {
    int all[6] = {};
    int own[2] = {};
    world.all_gather_v(own, all, world.rank() == 2 ? odd : usual);
  });
  expect_mismatch("count", [&](Communicator& world) {
    int sent[6] = {};
    int got[6] = {};
    world.all_to_all_v(sent, got, world.rank() == 2 ? odd : usual, usual);
  });
  expect_mismatch("count", [&](Communicator& world) {
    int all[6] = {};
    world.gather_v(std::span(all).first(world.rank() == 2 ? 0 : 2), all, usual, 0);
  });
  for (const std::uint32_t other : {65537, 2 * 65536}) {
    expect_mismatch("element size", [&](Communicator& world) {
      Bytes data(std::size_t{3} * other);
      const std::uint32_t bytes = world.rank() == 2 ? other : 65536;
      world.all_to_all(Buffer(data.data(), 3, DataType::opaque, bytes),
                       Buffer(data.data(), 3, DataType::opaque, bytes));
    });
  }
}

TEST_CASE("a dropped collective of any kind has finished, so its buffers may go") {
  check_layout(3, GENERATE(from_range(one_host_layouts())), [](Communicator& world) {
    for (const Form& form : kForms) {
      Trial trial({.form = form, .count = 50'000}, {}, world);
      (void)trial.start();
      trial.check();
    }
  });
}

TEST_CASE("memory from the allocator serves every algorithm, on all ranks or on some") {
  const int users = GENERATE(2, 4);
  check_contexts(4, all_layouts()[GENERATE(1, 3)], [&](Context& context) {
    const Communicator world = context.world();
    Random own(seed() + world.rank());
    for (const Form& form : kForms) {
      for (const std::string& algorithm : algorithms_for(form.collective)) {
        Placing placing = random_placing(own);
        if ((world.rank() + 3) % 4 < users) placing.input_from = placing.output_from = &context;
        Trial({form, algorithm, 100'003}, placing, world).run();
      }
    }
  });
}

TEST_CASE("an allocation is zeroed and aligned, and outlives its context") {
  check_contexts(2, GENERATE(from_range(one_host_layouts())), [](Context& context) {
    EXPECT(context.allocate(0).data() == nullptr);
    expect_error(ErrorCode::out_of_memory, "bytes", [&] { context.allocate(SIZE_MAX); });
    expect_error(ErrorCode::out_of_memory, "bytes",
                 [&] { context.allocate(std::size_t{1} << 54); });
    Allocation kept;
    for (int round = 0; round < 3; ++round) {
      kept = {};
      kept = context.allocate(1'000'003);
      const std::span data = kept.as<int>();
      EXPECT(reinterpret_cast<std::uintptr_t>(kept.data()) % getpagesize() == 0);
      EXPECT(kept.size() == 1'000'003 && std::ranges::count(data, 0) == 250'000);
      std::ranges::fill(data, round + 1);
      context.world().all_reduce(data);
    }
    { const Context last = std::move(context); }
    EXPECT(std::ranges::count(kept.as<int>(), 6) == 250'000);
  });
}

TEST_CASE("a peer reads memory from the allocator where it lies") {
  const auto body = [](Context& context) {
    constexpr long kKib = 32 << 10;
    Communicator world = context.world();
    const bool is_root = world.rank() == 0;
    const Allocation shared = context.allocate(is_root ? kKib << 10 : 0);
    std::vector<char> got(is_root ? 0 : kKib << 10);
    std::ranges::fill(shared.as<char>(), 'x');
    const long before = status_kib("RssShmem:");
    world.broadcast(is_root ? shared.as<char>() : got, 0);
    // Staging would touch the same few slots again and again.
    EXPECT(is_root || status_kib("RssShmem:") - before >= kKib);
    EXPECT(std::ranges::count(got, 'x') == std::ssize(got));
    world.barrier();
  };
  check_contexts(2, {"shm", {.transport = "shm"}}, body, Ranks::processes);
}

TEST_CASE("memory that is taken back while it is being read gives an error, never a wrong result") {
  // The owner's writes race with the reads on purpose, which ranks that are threads may not do.
  const auto body = [](Context& context) {
    Communicator world = context.world();
    for (int round = 0; round < 30; ++round) {
      Communicator group = world.duplicate();
      Allocation memory = context.allocate(8 << 20);
      const std::span data = memory.as<int>();
      const bool owns = world.rank() == 0;
      std::ranges::fill(data, owns ? 1 : 0);
      world.barrier();
      Request request = round % 2 == 0 ? group.broadcast_async(data, 0)
                        : owns         ? group.send_async(data, 1)
                                       : group.receive_async(data, 0);
      if (owns) {
        std::this_thread::sleep_for(std::chrono::microseconds(100 * round));
        group.abort();
        std::fill(data.rbegin(), data.rend(), 2);
        continue;
      }
      try {
        request.wait();
        EXPECT(std::ranges::count(data, 1) == std::ssize(data));
      } catch (const Error& error) {
        EXPECT(error.code() == ErrorCode::aborted);
      }
    }
    world.barrier();
  };
  check_contexts(2, {"shm", {.transport = "shm"}}, body, Ranks::processes);
}

TEST_CASE("the log says which algorithm was chosen") {
  MemoryStore store;
  check_ranks(2, Ranks::processes, [&](int rank) {
    const int file = memfd_create("log", 0);
    EXPECT(dup2(file, STDERR_FILENO) >= 0);
    set_variable("RINGFOLD_LOG", "info");
    const Communicator world = Context::from_store(store, rank, 2, on_loopback()).world();
    for (const Form& form : kForms) {
      const CallReport report = Trial({.form = form, .count = 100}, {}, world).run();
      std::ifstream log(fmt::format("/proc/self/fd/{}", file));
      bool told = false;
      for (std::string line; std::getline(log, line);) {
        told |= line.find(fmt::format(": {} of", form.collective)) != std::string::npos &&
                line.find(report.algorithm) != std::string::npos;
      }
      EXPECT(told);
    }
  });
}

}  // namespace
}  // namespace ringfold::test
