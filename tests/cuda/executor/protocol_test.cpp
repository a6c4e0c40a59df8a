#include <algorithm>
#include <span>

#include "tests/cuda/executor/rig.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

using device::Fault;
using device::flagged;
using device::kFirstCount;
using device::kSlots;

std::span<std::uint64_t> flagged_area(const Rig& rig, int rank, int peer, std::uint32_t number) {
  std::byte* const area = rig.inbox(rank, peer) + rig.geometry().flagged_offset(number % kSlots);
  return {reinterpret_cast<std::uint64_t*>(area), rig.geometry().small_bytes / 4};
}

// The header of a sum's first call.
void send_header(const Rig& rig, int to, int from, const device::Launch& call,
                 std::uint32_t bytes) {
  constexpr std::uint32_t kNumber = kFirstCount + 1;
  device::Header& header = rig.head(to, from).headers[kNumber % kSlots];
  transport::Envelope envelope = call.envelope;
  ++envelope[0];
  for (int i = 0; i < 6; ++i) {
    store(header.words[i],
          flagged(static_cast<std::uint32_t>(envelope[i / 2] >> i % 2 * 32), kNumber));
  }
  store(header.words[6], flagged(bytes, kNumber));
}

// Waits until block 0 has reported twice that it lacks just these of the first 64 ranks.
bool waits_for(const Rig& rig, int rank, std::uint64_t ranks) {
  device::BlockStatus& block = rig.status(rank).blocks[0];
  return eventually([&] {
    const std::uint64_t waiting = load(block.waiting);
    return waiting != 0 && static_cast<std::uint32_t>(waiting - kFirstCount) >= 2 &&
           load(block.awaited[0]) == ranks && load(block.waiting) >> 32 == waiting >> 32;
  });
}

transport::Envelope envelope_in(std::uint64_t (&words)[3]) {
  return {load(words[0]), load(words[1]), load(words[2])};
}

TEST_CASE("a message is flagged up to small_bytes, and plain beyond") {
  const Rig::Options options;
  Rig rig(options);
  const std::uint32_t words = options.geometry.small_bytes / 4;
  check_routine(rig, 0, words);
  CHECK(device::flag_of(flagged_area(rig, 0, 1, kFirstCount + 1).back()) == kFirstCount + 1);
  check_routine(rig, 0, words + 1);
  CHECK(flagged_area(rig, 0, 1, kFirstCount + 2).front() == 0);
}

TEST_CASE("the protocols alternate while message numbers wrap") {
  Rig rig({.ranks = 3});
  for (std::size_t call = 0; call < 40; ++call) check_routine(rig, 0, call * 7 % 23);
}

TEST_CASE("no flagged word lasts until its number comes round again") {
  Rig rig({});
  // What the last lap of the numbers might have left.
  for (std::uint32_t number = kSlots; number < 2 * kSlots; ++number) {
    std::ranges::fill(flagged_area(rig, 0, 1, number), flagged(0xbad, number));
  }
  for (std::uint32_t number = kFirstCount + 1; number != kSlots; ++number) {
    check_routine(rig, 0, number % 2 == 0 ? 1 : 100);
  }
  for (std::uint32_t number = kSlots; number < 2 * kSlots; ++number) {
    CHECK(std::ranges::count(flagged_area(rig, 0, 1, number), flagged(0xbad, number)) == 0);
  }
}

TEST_CASE("a small message is awaited word by word, even if its header overtakes it") {
  Rig rig({});
  auto* const data = rig.allocate<std::uint32_t>(3);
  const device::Launch call = rig.sum(0, data, data, 3);
  const std::span<std::uint64_t> payload = flagged_area(rig, 0, 1, kFirstCount + 1);
  payload[0] = flagged(10, kFirstCount + 1);
  payload[1] = flagged(99, kFirstCount + 1 - kSlots);
  payload[2] = flagged(30, kFirstCount + 1);
  send_header(rig, 0, 1, call, 12);
  rig.launch(0, call);
  REQUIRE(waits_for(rig, 0, 0b10));
  store(payload[1], flagged(20, kFirstCount + 1));
  rig.finish(0);
  CHECK(std::vector(data, data + 3) == std::vector<std::uint32_t>{10, 20, 30});
}

TEST_CASE("a block that is kept waiting says for whom, and in which call") {
  Rig rig({.ranks = 3});
  check_routine(rig, 0, 1);
  auto* const data = rig.allocate<std::uint32_t>(3);
  device::BlockStatus& block = rig.status(0).blocks[0];
  const device::Launch call = rig.sum(0, data, data, 1);
  rig.launch(0, call);
  REQUIRE(waits_for(rig, 0, 0b110));
  const std::uint64_t first_wait = load(block.waiting) >> 32;
  CHECK(envelope_in(block.call) == transport::Envelope{2, 1, call.envelope[2]});
  CHECK(load(block.timeout_ms) == static_cast<std::uint64_t>(call.timeout.count()));
  CHECK_FALSE(rig.executor(0).drained());

  rig.launch(2, rig.sum(2, data + 2, data + 2, 1));
  REQUIRE(waits_for(rig, 0, 0b010));
  CHECK(load(block.waiting) >> 32 != first_wait);

  rig.launch(1, rig.sum(1, data + 1, data + 1, 1));
  rig.finish();
  CHECK(load(block.waiting) == 0);
  CHECK(rig.executor(0).drained());
}

TEST_CASE("a wait keeps its number while its count of reports wraps") {
  Rig rig({});
  auto* const data = rig.allocate<std::uint32_t>(1);
  rig.launch(0, rig.sum(0, data, data, 1));
  std::uint64_t waiting = 0;
  REQUIRE(eventually([&] {
    waiting = load(rig.status(0).blocks[0].waiting);
    return waiting != 0 && static_cast<std::uint32_t>(waiting) < kFirstCount;
  }));
  CHECK(waiting >> 32 == kFirstCount + 1);
}

TEST_CASE("the numbers of waits wrap, and leave out 0") {
  Rig rig({});
  auto* const data = rig.allocate<std::uint32_t>(2);
  for (std::uint32_t number = kFirstCount + 1; number != kSlots; ++number) {
    if (number == 0) continue;
    rig.launch(0, rig.sum(0, data, data, 1));
    REQUIRE(waits_for(rig, 0, 0b10));
    REQUIRE(load(rig.status(0).blocks[0].waiting) >> 32 == number);
    rig.launch(1, rig.sum(1, data + 1, data + 1, 1));
    rig.finish();
  }
}

TEST_CASE("a sender stops when the mailbox is full, on either side of the credits' wrap") {
  Rig rig({.geometry = {.blocks = 1, .threads = 2, .slot_bytes = 4096},
           .recipes = {{"one_shot", Collective::broadcast}}});
  constexpr std::uint32_t kLastCredit = 2 * kSlots;
  constexpr std::size_t kCount = std::size_t{1024} * (kLastCredit - kFirstCount + kSlots);
  auto* const data = rig.allocate<std::uint32_t>(kCount);
  rig.launch(0, rig.sum(0, data, data, kCount));
  const auto holds = [&](std::uint32_t number) {
    return load(rig.head(1, 0).headers[number % kSlots].words[6]) == flagged(4096, number);
  };
  for (std::uint32_t oldest = kFirstCount + 1; oldest != kLastCredit + 1; ++oldest) {
    REQUIRE(eventually([&] { return holds(oldest + kSlots - 1); }));
    REQUIRE(waits_for(rig, 0, 0b10));
    REQUIRE(holds(oldest));
    store(rig.head(0, 1).released, oldest);
  }
  rig.finish(0);
  CHECK(holds(kLastCredit + kSlots));
}

TEST_CASE("a kernel outlasts what it has given the proxy") {
  Rig rig({.geometry = {.blocks = 1, .threads = 2, .slot_bytes = 4096},
           .recipes = {{"one_shot", Collective::broadcast}},
           .proxied = true});
  auto* const data = rig.allocate<std::uint32_t>(1);
  rig.launch(0, rig.sum(0, data, data, 1));
  CHECK(rig.announcements() == 1);
  REQUIRE(waits_for(rig, 0, 0b10));
  store(rig.head(0, 1).released, kFirstCount + 1);
  rig.finish(0);
  CHECK(load(rig.status(0).calls) == 1);
}

TEST_CASE("after an abort, kernels end without moving data") {
  Rig rig({});
  check_routine(rig, 0, 1);
  auto* const data = rig.allocate<std::uint32_t>(5000);
  rig.launch(0, rig.sum(0, data, data, 5000));
  REQUIRE(waits_for(rig, 0, 0b10));
  device::Status& status = rig.status(0);
  store(status.abort, 1);

  data[4999] = 7;
  auto* const bytes = reinterpret_cast<std::byte*>(data);
  rig.launch(0, {{.from = bytes + 4 * 4999, .to = bytes, .bytes = 4, .peer = 0}});
  rig.finish(0);
  CHECK(data[0] == 0);
  CHECK(load(status.ended) == 3);
  CHECK(load(status.calls) == 1);
  CHECK(load(status.sent_bytes) == 4);
  CHECK(load(status.blocks[0].fault) == 0);
}

TEST_CASE("ranks that disagree report both envelopes, and all their blocks stop") {
  Rig rig({});
  auto* const data = rig.allocate<std::uint32_t>(5001);
  const device::Launch small = rig.sum(0, data, data, 1);
  const device::Launch large = rig.sum(1, data + 1, data + 1, 5000);
  rig.launch(0, small);
  rig.launch(1, large);
  rig.finish();
  for (const int rank : {0, 1}) {
    device::BlockStatus& block = rig.status(rank).blocks[0];
    CHECK(Fault{load(block.fault)} == Fault::mismatch);
    CHECK(load(block.peer) == (rank == 0 ? 1 : 0));
    CHECK(envelope_in(rank == 0 ? block.expected : block.received) ==
          transport::Envelope{1, 1, small.envelope[2]});
    CHECK(envelope_in(rank == 0 ? block.received : block.expected) ==
          transport::Envelope{1, 5000, large.envelope[2]});
    CHECK(load(rig.status(rank).ended) == 1);
    CHECK(load(rig.status(rank).calls) == 0);
  }
}

TEST_CASE("a message of the wrong size is a fault, even with the right envelope") {
  Rig rig({});
  auto* const data = rig.allocate<std::uint32_t>(100);
  const device::Launch call = rig.sum(0, data, data, 100);
  send_header(rig, 0, 1, call, 396);
  rig.launch(0, call);
  rig.finish(0);
  CHECK(Fault{load(rig.status(0).blocks[0].fault)} == Fault::mismatch);
}

}  // namespace
}  // namespace ringfold::test
