// What a job leaves behind, and what groups and waits cost.

#include <fmt/core.h>
#include <malloc.h>
#include <unistd.h>

#include "tests/api/checks.hpp"
#include "tests/guest/footprint.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

constexpr int kRanks = 3;

// Leaves the context with a progress thread, an allocation that peers have read, and a second
// group.
void use(const Context& context) {
  const Allocation memory = context.allocate(1 << 18);
  context.world().duplicate().all_reduce_async(memory.as<int>()).wait();
}

TEST_CASE("no ending leaves a descriptor, a thread or a mapping") {
  const Options options = on_loopback({.transport = GENERATE(from_range(guest_transports()))});
  CAPTURE(options.transport);
  MemoryStore stores[9];
  SharedCount through;
  check_ranks(kRanks, Ranks::processes, [&](int rank) {
    set_variable("RINGFOLD_LOG", "off");
    MemoryStore* store = stores;
    const auto start = [&](const Options& given) {
      return Context::from_store(*store++, rank, kRanks, given);
    };
    const auto started = [&] {
      const Context context = start(options);
      use(context);
      return context.world();
    };
    // The first job loads modules, and the C library keeps its threads' stacks for the next.
    mallopt(M_ARENA_MAX, 1);
    started().barrier();
    await([] { return Footprint().threads == 1; });
    const Footprint before;

    const auto end_by = [&](const std::function<void(Communicator&)>& ending) {
      Communicator world = started();
      EXPECT(Footprint().descriptors > before.descriptors);
      ending(world);
      through.meet(kRanks);
      world = {};
      before.expect_restored();
    };
    end_by([](Communicator& world) { check_sum(world, 100'000); });
    end_by([&](Communicator& world) {
      if (rank == 1) world.abort();
      expect_blame(ErrorCode::aborted, 1, "", [&] { check_sum(world, 100'000); });
    });
    end_by([&](Communicator& world) {
      expect_error(ErrorCode::mismatch, "count", [&] { check_sum(world, 100'000 + rank / 2); });
    });
    end_by([&](Communicator& world) {
      if (rank == 2) return;
      expect_error(ErrorCode::timeout, "", [&] { check_sum(world, 100'000, {.timeout = 50ms}); });
    });

    Options odd = options;
    odd.reproducible = rank == 1;
    expect_error(ErrorCode::mismatch, "", [&] { start(odd); });
    before.expect_restored();

    odd = options;
    odd.timeout = 50ms;
    // On a busy machine the rendezvous may give up before this rank has reached it.
    const auto start_without_the_last = [&] {
      try {
        Context::from_unique_id(UniqueId::create(odd), 0, 2, odd);
      } catch (const Error& error) {
        return EXPECT(error.code() == ErrorCode::timeout || error.code() == ErrorCode::peer_failed);
      }
      throw std::logic_error("a job started without its last rank");
    };
    // The last rendezvous keeps its thread's stack until the next one opens.
    start_without_the_last();
    await([] { return Footprint().threads == 1; });
    const Footprint with_stack;
    EXPECT(with_stack.descriptors == before.descriptors);
    start_without_the_last();
    with_stack.expect_restored();

    // Again for the stacks.
    started().barrier();
    await([] { return Footprint().threads == 1; });
    const Footprint later;
    Communicator world = started();
    through.meet(kRanks);
    if (rank == 1) _exit(0);
    expect_blame(ErrorCode::peer_failed, 1, "", [&] { check_sum(world, 100'000); });
    world = world.shrink();
    EXPECT(world.size() == 2);
    check_sum(world, 100'000);
    world = {};
    later.expect_restored();
  });
}

TEST_CASE("500 groups take no descriptor and little memory, whether they work or fail") {
  constexpr int kGroups = 500;
  const Options options = on_loopback({.transport = GENERATE(from_range(guest_transports()))});
  MemoryStore store;
  check_ranks(2, Ranks::processes, [&](int rank) {
    set_variable("RINGFOLD_LOG", "off");
    Communicator world = Context::from_store(store, rank, 2, options).world();
    world.barrier();
    const Footprint before;
    const long memory = resident_kib();
    for (const bool failing : {false, true}) {
      std::vector<Communicator> groups(kGroups);
      for (Communicator& group : groups) {
        group = world.duplicate();
        check_sum(group, 100);
      }
      world.barrier();
      for (Communicator& group : std::span(groups).first(failing ? kGroups : 0)) {
        expect_error(ErrorCode::mismatch, "count", [&] { check_sum(group, 100 + world.rank()); });
      }
      EXPECT(Footprint().descriptors == before.descriptors);
      const long each = (resident_kib() - memory) / kGroups;
      expect(each < 64, fmt::format("a small group, got {} KiB", each), __FILE__, __LINE__);
      world.barrier();
    }
  });
}

TEST_CASE("a rank that waits sleeps") {
  const Options options{.transport = GENERATE(from_range(guest_transports()))};
  // The bound only tells sleeping from spinning. bench/footprint measures it.
  const auto wait = long_run() ? 10'000ms : 400ms;
  const double most = long_run() ? 0.1 : 0.04;
  check_job(3, options, [&](Communicator& world) {
    world.barrier_async().wait();
    const double before = processor_seconds();
    if (world.rank() == 0) std::this_thread::sleep_for(wait);
    Request request;
    if (world.rank() == 1) {
      request = world.barrier_async();
      std::this_thread::sleep_for(wait);
    } else {
      world.barrier();
    }
    request.wait();
    EXPECT(processor_seconds() - before < most);
  });
}

}  // namespace
}  // namespace ringfold::test
