#include <algorithm>
#include <cstring>
#include <random>

#include "tests/cuda/executor/rig.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

using device::Move;

// Messages between any ranks, and each rank's moves for them.
class Traffic {
 public:
  explicit Traffic(Rig& rig) : rig_(rig), moves_(rig.ranks()) {}

  void add(int from, int to, std::size_t bytes) {
    std::byte* const source = rig_.allocate<std::byte>(bytes + 3) + messages_.size() % 3;
    std::byte* const destination = rig_.allocate<std::byte>(bytes + 1);
    std::generate_n(source, bytes, [this] { return static_cast<std::byte>(random_() | 1); });
    const Move move{source, destination, bytes, to, {messages_.size(), bytes, 5}};
    messages_.push_back(move);
    if (from == to) {
      moves_[from].push_back(move);
      return;
    }
    moves_[from].push_back({source, nullptr, bytes, to, move.envelope});
    moves_[to].push_back({nullptr, destination, bytes, from, move.envelope});
  }

  void run() {
    for (int rank = 0; rank < rig_.ranks(); ++rank) {
      // In the order in which they were written, every rank would wait for another.
      std::stable_partition(moves_[rank].begin(), moves_[rank].end(),
                            [](const Move& move) { return move.from == nullptr; });
      rig_.launch(rank, moves_[rank]);
    }
    rig_.finish();
    CHECK(std::ranges::all_of(messages_, [](const Move& move) {
      return std::memcmp(move.from, move.to, move.bytes) == 0 && move.to[move.bytes] == std::byte{};
    }));
    for (int rank = 0; rank < rig_.ranks(); ++rank) check_totals(rank);
  }

 private:
  void check_totals(int rank) const {
    std::uint64_t calls = 0;
    std::uint64_t sent = 0;
    for (const Move& move : moves_[rank]) {
      calls += move.peer == rank ? 2 : 1;
      sent += move.to == nullptr ? move.bytes : 0;
    }
    device::Status& status = rig_.status(rank);
    CHECK(load(status.calls) == calls);
    CHECK(load(status.sent_bytes) == sent);
    CHECK(load(status.bound_bytes) == sent);
    CHECK(load(status.ended) == 1);
  }

  Rig& rig_;
  std::vector<std::vector<Move>> moves_;
  std::vector<Move> messages_;
  std::minstd_rand random_;
};

TEST_CASE("transfers advance together, whatever their order and size") {
  Rig rig({.ranks = 3, .transfers = true});
  Traffic traffic(rig);
  for (const std::size_t bytes : {50'001, 0, 63, 4097}) {
    for (int pair = 0; pair < 9; ++pair) traffic.add(pair / 3, pair % 3, bytes);
  }
  traffic.run();
}

TEST_CASE("a batch goes in the arguments, or through the table") {
  Rig rig({.geometry = {.blocks = 2, .threads = 1, .slot_bytes = 4096, .small_bytes = 64},
           .transfers = true});
  Traffic traffic(rig);
  const std::size_t moves = GENERATE(0UL, 16UL, 18UL, 19UL, device::kMaxMoves);
  for (std::size_t i = 0; i < moves; ++i) traffic.add(0, 1, i % 1000 == 1 ? 9000 : i % 100);
  traffic.run();
}

TEST_CASE("a batch may have more lanes and ports than shared memory holds") {
  constexpr int kRanks = 200;
  Rig rig({.ranks = 1, .recipes = {}, .mebibytes = 20});
  const device::Geometry geometry{.blocks = 2, .threads = 3, .slot_bytes = 4096, .small_bytes = 64};
  // Each wire leads back to itself, so what is sent to a peer is received from it.
  std::vector<device::Wire> wires;
  for (int peer = 1; peer < kRanks; ++peer) {
    for (const int channel : {0, device::kTransferChannel}) {
      auto* const end = rig.allocate<std::byte>(geometry.end_bytes());
      wires.push_back({peer, channel, end, end});
    }
  }
  device::Executor executor({0, kRanks, geometry, wires, {}, rig.allocate<device::Status>(1)});

  constexpr std::size_t kBytes = 5000;
  auto* const source = rig.allocate<std::byte>(kRanks * kBytes);
  std::generate_n(source, kRanks * kBytes, [i = 0]() mutable { return std::byte(++i % 251); });
  for (int round = 0; round < 2; ++round) {
    auto* const destination = rig.allocate<std::byte>(kRanks * kBytes);
    std::vector<Move> moves{{source, destination, kBytes, 0}};
    for (int peer = 1; peer < kRanks; ++peer) {
      moves.push_back({nullptr, destination + peer * kBytes, kBytes, peer});
      moves.push_back({source + peer * kBytes, nullptr, kBytes, peer});
    }
    executor.launch(device::Batch{moves, {}, rig.stream(0)}, {});
    rig.finish(0);
    CHECK(std::memcmp(source, destination, kRanks * kBytes) == 0);
  }
}

TEST_CASE("transfers do not count as collectives") {
  Rig rig({.transfers = true});
  auto* const data = rig.allocate<std::byte>(1);
  rig.launch(0, {{data, data, 1, 0}});
  auto* const values = rig.allocate<std::uint32_t>(2);
  for (const int rank : {0, 1}) rig.launch(rank, rig.sum(rank, values + rank, values + rank, 1));
  rig.finish();
  CHECK(load(rig.status(0).calls) == 3);
  CHECK(load(rig.status(1).calls) == 1);
}

TEST_CASE("a waiting batch names its message") {
  Rig rig({.transfers = true});
  rig.launch(0, {{nullptr, rig.allocate<std::byte>(8), 8, 1, {4, 5, 6}}});
  device::BlockStatus& block = rig.status(0).blocks[0];
  REQUIRE(eventually([&] { return load(block.waiting) != 0; }));
  CHECK(load(block.awaited[0]) == 0b10);
  CHECK(transport::Envelope{load(block.call[0]), load(block.call[1]), load(block.call[2])} ==
        transport::Envelope{4, 5, 6});
}

TEST_CASE("too many moves are refused") {
  Rig rig({.ranks = 1});
  auto* const data = rig.allocate<std::byte>(1);
  CHECK_THROWS_WITH(rig.launch(0, std::vector<Move>(device::kMaxMoves + 1, {data, data, 1, 0})),
                    mentions("at most 4096"));
}

}  // namespace
}  // namespace ringfold::test
