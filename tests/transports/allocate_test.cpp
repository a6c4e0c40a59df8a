// Every transport: what allocate() gives, what it costs, and how it fails.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "tests/support/catch.hpp"
#include "tests/transports/allocated.hpp"

namespace ringfold::test {
namespace {

constexpr std::size_t kMiB = std::size_t{1} << 20;

std::size_t page_bytes() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

void set_soft_limit(decltype(RLIMIT_AS) resource, rlim_t value) {
  rlimit limit{};
  EXPECT(getrlimit(resource, &limit) == 0);
  limit.rlim_cur = std::min(value, limit.rlim_max);
  EXPECT(setrlimit(resource, &limit) == 0);
}

void leave_address_space(std::size_t bytes) {
  std::size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  set_soft_limit(RLIMIT_AS, pages * page_bytes() + bytes);
}

}  // namespace

TEST_CASE("allocated memory is zeroed and aligned, or the transport has none") {
  check_all([](const Subject& subject, Ranks kind) {
    return run_unconnected(subject, 2, kind, [&](Rank& me) {
      me.make();
      // Allocating first must not spoil the handshake.
      EXPECT((me.transport().allocate(1) != nullptr) == subject.allocates);
      me.connect_to_all();
      for (const std::size_t bytes : {0UL, 1UL, 4096UL, 4097UL, 3 * kMiB + 1, 1UL}) {
        std::byte* memory = me.transport().allocate(bytes);
        EXPECT((memory != nullptr) == subject.allocates);
        if (memory == nullptr) continue;
        EXPECT(reinterpret_cast<std::uintptr_t>(memory) % page_bytes() == 0);
        EXPECT(std::all_of(memory, memory + bytes, [](std::byte b) { return b == std::byte{}; }));
        std::memset(memory, 1, bytes);
        me.transport().deallocate(memory, bytes);
      }
      me.meet();
    });
  });
}

TEST_CASE("memory is committed at once and returned on free, though a peer has it mapped") {
  constexpr std::size_t kBytes = 8 * kMiB;
  check_allocating(2, [](Rank& me) {
    const ChannelPtr channel = me.link().open(1);
    const Letter letter{1, kLargeBytes};
    if (me.rank() == 1) {
      for (int i = 0; i < 3; ++i) receive(me, *channel, letter);
      return;
    }
    const std::size_t before = shared_bytes();
    std::array<std::byte*, 3> blocks{};
    for (std::byte*& block : blocks) block = me.transport().allocate(kBytes);
    EXPECT(shared_bytes() >= before + 3 * kBytes);
    for (std::byte* block : blocks) lend(me, *channel, letter, block);
    flush(me, *channel);
    std::memcpy(blocks[0] + kBytes - letter.bytes, letter.contents(), letter.bytes);
    me.transport().deallocate(blocks[1], kBytes);
    EXPECT(shared_bytes() < before + 2 * kBytes + kMiB);
    EXPECT(letter.matches(blocks[0] + kBytes - letter.bytes) && letter.matches(blocks[2]));
    me.transport().deallocate(blocks[0], kBytes);
    me.transport().deallocate(blocks[2], kBytes);
    EXPECT(shared_bytes() < before + kMiB);
  });
}

TEST_CASE("memory and mappings stay flat over many allocations") {
  check_allocating(2, [](Rank& me) {
    const ChannelPtr channel = me.link().open(1);
    const std::size_t bytes_before = shared_bytes();
    const int mappings_before = shared_mappings();
    for (std::uint64_t number = 0; number < 2000; ++number) {
      const Letter letter{number, kLargeBytes};
      std::byte* memory = me.transport().allocate(letter.bytes);
      lend(me, *channel, letter, memory);
      EXPECT(letter.matches(borrow(me, *channel, letter)));
      channel->release();
      flush(me, *channel);
      me.transport().deallocate(memory, letter.bytes);
    }
    EXPECT(shared_bytes() < bytes_before + kMiB);
    EXPECT(shared_mappings() < mappings_before + 8);
  });
}

TEST_CASE("pages that late readers of cancelled loans bring back do not pile up") {
  check_allocating(2, [](Rank& me) {
    const std::size_t before = shared_bytes();
    for (std::uint64_t id = 0; id < 40; ++id) {
      const Letter letter{id, kMaxMessageBytes};
      const ChannelPtr channel = me.link().open(id);
      if (me.rank() == 0) {
        std::byte* memory = me.transport().allocate(letter.bytes);
        lend(me, *channel, letter, memory);
        channel->cancel();
        me.transport().deallocate(memory, letter.bytes);
      }
      me.meet_idle();
      if (me.rank() == 1) {
        const std::byte* freed = borrow(me, *channel, letter);
        EXPECT(std::count(freed, freed + letter.bytes, std::byte{}) == kMaxMessageBytes);
      }
    }
    EXPECT(shared_bytes() < before + 2 * kMiB);
  });
}

TEST_CASE("an absurd size is out of memory, and costs nothing") {
  check_allocating(1, [](Rank& me) {
    const std::size_t before = shared_bytes();
    const auto physical = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * page_bytes();
    for (const std::size_t bytes : {2 * physical, std::size_t{1} << 60, ~std::size_t{0}}) {
      expect_error(ErrorCode::out_of_memory, std::to_string(bytes),
                   [&] { me.transport().allocate(bytes); });
    }
    EXPECT(shared_bytes() == before);
    EXPECT(me.transport().allocate(1) != nullptr);
  });
}

TEST_CASE("a limit on file size or address space is an error that names it") {
  check_allocating_processes(1, [](Rank& me) {
    const auto allocate = [&] { me.transport().allocate(32 * kMiB); };
    set_soft_limit(RLIMIT_FSIZE, kMiB);
    expect_error(ErrorCode::out_of_memory, "ulimit -f", allocate);
    set_soft_limit(RLIMIT_FSIZE, RLIM_INFINITY);
    if (kSanitized) return;
    leave_address_space(16 * kMiB);
    expect_error(ErrorCode::out_of_memory, "ulimit -v", allocate);
    EXPECT(me.transport().allocate(1) != nullptr);
  });
}

TEST_CASE("a receiver that cannot map an allocation still gets the payloads") {
  check_allocating_processes(2, [](Rank& me) {
    const ChannelPtr channel = me.link().open(1);
    // Sanitizers need address space of their own.
    if (me.rank() == 1 && !kSanitized) leave_address_space(16 * kMiB);
    std::byte* memory = me.rank() == 0 ? me.transport().allocate(32 * kMiB) : nullptr;
    for (std::uint64_t number = 0; number < 20; ++number) {
      const Letter letter{number, kLargeBytes};
      if (me.rank() == 0) {
        lend(me, *channel, letter, memory + number * kLargeBytes);
      } else {
        me.wait([&] { return channel->poll() != nullptr; });
        EXPECT(kSanitized || !channel->poll()->borrowed);
        receive(me, *channel, letter);
      }
    }
    flush(me, *channel);
  });
}

TEST_CASE("a forked child that frees an allocation leaves its parent's contents alone") {
  check_allocating_processes(1, [](Rank& me) {
    std::byte* memory = me.transport().allocate(1);
    *memory = std::byte{7};
    const pid_t child = fork();
    if (child == 0) {
      me.transport().deallocate(memory, 1);
      _exit(0);
    }
    EXPECT(waitpid(child, nullptr, 0) == child);
    EXPECT(*memory == std::byte{7});
  });
}

TEST_CASE("128 processes lend to each other with 1,024 descriptors each") {
  check_all([](const Subject& subject, Ranks kind) {
    if (subject.name != "shm" || kind == Ranks::threads) return std::string();
    return run_unconnected(subject, kSanitized ? 16 : 128, kind, [](Rank& me) {
      set_soft_limit(RLIMIT_NOFILE, 1024);
      me.make();
      me.connect_to_all();
      const Letter letter{1, kLargeBytes};
      const ChannelPtr next = me.link((me.rank() + 1) % me.setup.size).open(1);
      const ChannelPtr previous = me.link((me.rank() + me.setup.size - 1) % me.setup.size).open(1);
      lend(me, *next, letter, me.transport().allocate(letter.bytes));
      EXPECT(letter.matches(borrow(me, *previous, letter)));
      me.meet();
    });
  });
}

}  // namespace ringfold::test
