// Ranks that disagree about a device call.

#include <algorithm>

#include "tests/cuda/collectives/device_job.hpp"
#include "tests/cuda/collectives/platform.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

// One rank's side of a disagreement, in a group that exists for nothing else.
struct Side {
  Buffer buffer(std::size_t count, DataType type = DataType::int32, int half = 0) const {
    return {static_cast<std::byte*>(memory.device.data) + half * memory.bytes() / 2, count, type};
  }
  CallOptions by(std::string_view algorithm) const { return {algorithm, {}, stream}; }

  Communicator& group;
  bool odd;
  Array memory;
  Stream stream;
};

struct Disagreement {
  // Every rank's error mentions all of these.
  std::vector<std::string> texts;
  std::function<void(const Side&)> call;
};

// A rank that only sends may be done before anyone has noticed, so a barrier follows the call.
void check_disagreements(int ranks, const Path& path, const std::vector<Disagreement>& cases) {
  check_device_job({.ranks = ranks, .path = path, .bytes = 4 * lap_bytes()}, [&](Gpu& gpu) {
    const Array memory = gpu.take(4 * lap_bytes());
    std::ranges::fill(memory.as<std::byte>(), std::byte{0});
    gpu.upload();
    for (const Disagreement& one : cases) {
      Communicator group = gpu.split(0);
      const Error error = expect_error(ErrorCode::mismatch, one.texts.front(), [&] {
        call_and_check(gpu, group, [&] {
          one.call({group, gpu.rank == 1, memory, gpu.stream});
          group.barrier(gpu.on_stream());
        });
      });
      for (const std::string& text : one.texts) {
        expect_blame(ErrorCode::mismatch, error.culprit(), text, [&] { group.check(); });
      }
    }
  });
}

Disagreement counts(std::size_t usual, std::size_t other, std::string_view algorithm) {
  return {{"count", " " + std::to_string(usual), " " + std::to_string(other), "rank 1 "},
          [=](const Side& side) {
            side.group.all_reduce(side.buffer(side.odd ? other : usual), {}, side.by(algorithm));
          }};
}

TEST_CASE("counts that differ on the device are an error on all ranks") {
  const Disagreement uneven{
      {"counts"}, [](const Side& side) {
        const std::size_t shares[] = {side.odd ? 6U : 5U, 5, side.odd ? 4U : 5U};
        side.group.all_gather_v(side.buffer(shares[side.group.rank()]),
                                side.buffer(15, DataType::int32, 1), shares, side.by("ring"));
      }};
  const Disagreement by_pair{{"count"}, [](const Side& side) {
                               const std::size_t sent[] = {side.odd ? 6U : 5U, 5, 5};
                               const std::size_t received[] = {5, 5, 5};
                               side.group.all_to_all_v(side.buffer(sent[0] + 10),
                                                       side.buffer(15, DataType::int32, 1), sent,
                                                       received, side.by("auto"));
                             }};
  // The third has ranks on different protocols, with different numbers of blocks.
  check_disagreements(3, each_path(),
                      {counts(1000, 1001, "ring"), counts(0, 1, "one_shot"),
                       counts(3, lap_bytes() / 2, "auto"), uneven, by_pair});
}

TEST_CASE("types, operations, roots and collectives that differ on the device are errors") {
  const Disagreement types{{"type", "int32", "float32"}, [](const Side& side) {
                             const DataType type = side.odd ? DataType::float32 : DataType::int32;
                             side.group.all_reduce(side.buffer(100, type), {}, side.by("auto"));
                           }};
  const Disagreement operations{
      {"operation", "max", "sum"}, [](const Side& side) {
        side.group.all_reduce(side.buffer(9000), side.odd ? Op::max : Op::sum, side.by("tree"));
      }};
  // Both wait for a root that does not know that it is one.
  const Disagreement roots{{"root"}, [](const Side& side) {
                             side.group.broadcast(side.buffer(100), side.odd ? 0 : 1,
                                                  side.by("one_shot"));
                           }};
  const Disagreement collectives{{"all_reduce", "all_to_all"}, [](const Side& side) {
                                   const Buffer data = side.buffer(99);
                                   side.odd ? side.group.all_to_all(data, data, side.by("auto"))
                                            : side.group.all_reduce(data, {}, side.by("auto"));
                                 }};
  check_disagreements(3, each_path(), {types, operations, roots, collectives});
}

// The ranks of the mask use the second algorithm.
Disagreement algorithms(const char* first, const char* second, unsigned mask) {
  return {{"algorithm", first, second}, [=](const Side& side) {
            const bool in_mask = (mask >> side.group.rank() & 1) != 0;
            side.group.all_reduce(side.buffer(100), {}, side.by(in_mask ? second : first));
          }};
}

TEST_CASE("algorithms that differ on the device are an error on all ranks") {
  check_disagreements(4, each_path(),
                      {algorithms("one_shot", "two_shot", 0b0010),
                       algorithms("circulant", "recursive_doubling", 0b1000)});
}

TEST_CASE("a split between ring and tree is found on the device, also where no messages meet") {
  constexpr int kRanks = 5;
  std::vector<Disagreement> cases;
  for (unsigned in_tree = 1; in_tree < (1U << kRanks) - 1; ++in_tree) {
    // In these two, no rank gets a message of the other algorithm.
    if (long_run() || in_tree == 0b00011 || in_tree == 0b01111) {
      cases.push_back(algorithms("ring", "tree", in_tree));
    }
  }
  check_disagreements(kRanks, each_path(), cases);
}

TEST_CASE("a device receive that does not fit its send is an error on both ranks") {
  const auto message = [](const char* text, int tag, std::size_t count, DataType type) {
    return Disagreement{{text, "100 int32 elements with tag 7"}, [=](const Side& side) {
                          side.odd
                              ? side.group.receive(side.buffer(count, type), 0, tag, side.by(""))
                              : side.group.send(side.buffer(100), 1, 7, side.by(""));
                        }};
  };
  check_disagreements(
      2, each_path(),
      {message("with tag 8", 8, 100, DataType::int32), message(" 99 int32", 7, 99, DataType::int32),
       message(" 0 int32", 7, 0, DataType::int32), message("float32", 7, 100, DataType::float32)});
}

TEST_CASE("a device call refused on one rank alone is not summed with that rank's next") {
  const Disagreement skipped{
      {"refused"}, [](const Side& side) {
        if (side.odd) {
          expect_error(ErrorCode::invalid_argument, "null", [&] {
            side.group.all_reduce({nullptr, 100, DataType::int32}, {}, side.by("auto"));
          });
        }
        side.group.all_reduce(side.buffer(100), {}, side.by("auto"));
      }};
  check_disagreements(3, each_path(), {skipped});
}

}  // namespace
}  // namespace ringfold::test
