// Very many calls of every kind, with descriptors and memory flat. Narrow counters start
// just below their wrap, so this crosses them all.

#include <fmt/format.h>

#include <numeric>
#include <random>

#include "tests/api/checks.hpp"
#include "tests/guest/footprint.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

constexpr int kRanks = 3;
constexpr std::size_t kLargestShare = 40'000;

// All ranks draw the same numbers, and so make the same calls.
class Soak {
 public:
  explicit Soak(const Context& context)
      : context_(context), world_(context.world()), groups_(4, world_) {}

  std::uint64_t calls() const { return calls_; }

  // With `heavy`, large calls are common.
  void step(bool heavy = false) {
    const std::uint64_t draw = random_() % 2000;
    Communicator& group = groups_[random_() % groups_.size()];
    if (draw < 4) return replace(groups_[1 + draw % 3]);
    if (draw == 4) return use_allocation();
    salt_ = static_cast<std::uint32_t>(random_());
    count_ = random_() % (draw < 8 ? kLargestShare : draw < 100 ? 500 : 8);
    if (heavy) count_ = random_() % (kLargestShare >> random_() % 12);
    async_ = random_() % 16 == 0;
    call(group, random_() % 15, random_());
  }

 private:
  using Words = std::span<std::uint32_t>;

  std::uint32_t value(std::size_t rank, std::size_t index) const {
    return static_cast<std::uint32_t>(salt_ + (rank + 1) * (index + 7));
  }

  template <typename Expected>
  static void verify(Words got, Expected expected) {
    bool right = true;
    for (std::size_t i = 0; i < got.size(); ++i) right &= got[i] == expected(i);
    EXPECT(right);
  }

// Makes the call in its blocking form or in the other.
#define EITHER(name, ...) \
  (async_ ? void(group.name##_async(__VA_ARGS__).wait()) : void(group.name(__VA_ARGS__)))

  void call(Communicator& group, std::uint64_t kind, std::uint64_t draw) {
    const std::size_t size = group.size();
    const std::size_t rank = group.rank();
    const int root = static_cast<int>(draw % size);
    const bool is_root = group.rank() == root;
    const std::size_t count = count_;
    const Words in = Words(input_).first(size * count);
    const Words out = Words(output_).first(size * count);
    const Words in_share = in.first(count);
    const Words out_share = out.first(count);
    for (std::size_t i = 0; i < in.size(); ++i) in[i] = value(rank, i);
    const std::size_t shares[kRanks] = {count, count, count};
    const Counts counts(shares, size);

    const auto sum = [&](std::size_t i) {
      return static_cast<std::uint32_t>(size * salt_ + size * (size + 1) / 2 * (i + 7));
    };
    const auto own_sum = [&](std::size_t i) { return sum(rank * count + i); };
    const auto gathered = [&](std::size_t i) { return value(i / count, i % count); };
    const auto scattered = [&](std::size_t i) { return value(root, rank * count + i); };
    const auto transposed = [&](std::size_t i) {
      return value(i / count, rank * count + i % count);
    };
    ++calls_;
    switch (kind) {
      case 0: EITHER(all_reduce, in, out); return verify(out, sum);
      case 1: EITHER(reduce, in, out, Op::sum, root); return verify(is_root ? out : Words(), sum);
      case 2: EITHER(reduce_scatter, in, out_share); return verify(out_share, own_sum);
      case 3: EITHER(reduce_scatter_v, in, out_share, counts); return verify(out_share, own_sum);
      case 4:
        EITHER(broadcast, in, root);
        return verify(in, [&](std::size_t i) { return value(root, i); });
      case 5: EITHER(all_gather, in_share, out); return verify(out, gathered);
      case 6: EITHER(all_gather_v, in_share, out, counts); return verify(out, gathered);
      case 7: EITHER(gather, in_share, out, root); return verify(is_root ? out : Words(), gathered);
      case 8:
        EITHER(gather_v, in_share, out, counts, root);
        return verify(is_root ? out : Words(), gathered);
      case 9: EITHER(scatter, in, out_share, root); return verify(out_share, scattered);
      case 10: EITHER(scatter_v, in, out_share, counts, root); return verify(out_share, scattered);
      case 11: EITHER(all_to_all, in, out); return verify(out, transposed);
      case 12: EITHER(all_to_all_v, in, out, counts, counts); return verify(out, transposed);
      case 13: return EITHER(barrier, CallOptions{});
      default:
        const auto behind = static_cast<int>((rank + size - 1) % size);
        const auto tag = static_cast<int>(draw >> 33);
        Request sending = group.send_async(in, static_cast<int>((rank + 1) % size), tag);
        EITHER(receive, out, draw % 2 == 0 ? behind : kAnySource, tag);
        sending.wait();
        return verify(out, [&](std::size_t i) { return value(behind, i); });
    }
  }

  void replace(Communicator& group) {
    const std::uint64_t way = random_() % 4;
    const int odd_one = static_cast<int>(random_() % kRanks);
    const int rank = world_.rank();
    // No rank is still in the old group's last call when another lets go of it.
    world_.barrier();
    group = world_.split(way == 0 && rank == odd_one ? 1 : 0, way == 1 ? -rank : 0);
    if (way < 2) return;
    if (way == 2) {
      if (rank == odd_one) group.abort();
      expect_blame(ErrorCode::aborted, odd_one, "", [&] { group.barrier(); });
    } else {
      expect_error(ErrorCode::mismatch, "count",
                   [&] { check_sum(group, rank == odd_one ? 1 : 2); });
    }
    world_.barrier();
    group = group.shrink();
    EXPECT(group.size() == kRanks);
  }

  void use_allocation() {
    const Allocation memory = context_.allocate(1 << 17);
    std::ranges::fill(memory.as<std::uint32_t>(), world_.rank() + 1);
    world_.all_reduce(memory.as<std::uint32_t>());
    verify(memory.as<std::uint32_t>(), [](std::size_t) { return 6U; });
  }

  Context context_;
  Communicator world_;
  // The first is always the world.
  std::vector<Communicator> groups_;
  std::mt19937_64 random_{seed()};
  std::vector<std::uint32_t> input_ = std::vector<std::uint32_t>(kRanks * kLargestShare, 1);
  std::vector<std::uint32_t> output_ = input_;
  std::uint64_t calls_ = 0;
  std::uint32_t salt_ = 0;
  std::size_t count_ = 0;
  bool async_ = false;
};

// Each rank keeps a bounded number of slots of each size, which rare large calls would take
// millions of calls to fill. So a heavy run-up fills them first.
void soak(const std::string& transport, std::uint64_t calls) {
  CAPTURE(transport, seed());
  MemoryStore store;
  check_ranks(kRanks, Ranks::processes, [&](int rank) {
    set_variable("RINGFOLD_LOG", "off");
    const Context context = Context::from_store(store, rank, kRanks, on_loopback({transport}));
    Soak soak(context);
    while (soak.calls() < calls / 20) soak.step(true);
    const std::uint64_t run_up = soak.calls();
    constexpr std::uint64_t kParts = 10;
    std::vector<long> memory;
    std::vector<Footprint> held;
    for (std::uint64_t part = 1; part <= kParts; ++part) {
      while (soak.calls() - run_up < calls * part / kParts) soak.step();
      memory.push_back(resident_kib());
      held.emplace_back();
      context.world().barrier();
    }
    fmt::print(stderr, "{}, rank {}, {} calls: {} KiB; {} descriptors\n", transport, rank, calls,
               fmt::join(memory, " "), held.back().descriptors);
    EXPECT(held.back().descriptors == held[0].descriptors &&
           held.back().threads == held[0].threads);
    EXPECT(memory.back() - memory[0] < (calls >= 1'000'000 ? 1024 : 4096));
  });
}

TEST_CASE("a short soak gives right results, with flat descriptors and bounded memory") {
  const std::string transport = GENERATE(from_range(guest_transports()));
  soak(transport, transport == "shm" ? 30'000 : 6'000);
}

TEST_CASE("ten million mixed calls keep descriptors and memory flat", "[long]") {
  const std::string transport = GENERATE(from_range(guest_transports()));
  soak(transport, transport == "shm" ? 10'000'000 : 200'000);
}

}  // namespace
}  // namespace ringfold::test
