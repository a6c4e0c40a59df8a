// reduce_copy() against the CPU's kernels, bit for bit.

#include <cstring>

#include "tests/cuda/kernels/machine.hpp"
#include "tests/cuda/kernels/trial.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/reference.hpp"

namespace ringfold::test {
namespace {

namespace device = detail::device;

template <typename Visit>
void for_each_reduction(const Visit& visit) {
  for (const DataType type : kDataTypes)
    for (const Op op : kOps)
      if (supports(type, op)) visit(type, op);
}

Trial make_copy(Trials& trials, DataType type, std::size_t bytes) {
  Trial trial = trials.make(type, kOps[trials.below(std::size(kOps))], 1, 0);
  trial.only_copies = true;
  trial.bytes = bytes;
  return trial;
}

// A copy, and then a sum for each of the loops.
std::vector<Trial> make_each_loop(Trials& trials, DataType type, std::size_t count) {
  std::vector<Trial> made = {make_copy(trials, type, count * size_of(type))};
  for (const std::uint32_t sources : {2, 3, 5, 9})
    made.push_back(trials.make(type, Op::sum, sources, count));
  return made;
}

TEST_CASE("every type and operation gives the CPU's bits") {
  if (!open_device()) return;
  Trials trials(1);
  for_each_reduction([&](DataType type, Op op) {
    for (const std::uint32_t sources : {1, 2, 3, 4, 5, 6, 7, 8, 9, 16, 17, 33, 256}) {
      // Few sources go down several rows at once.
      const std::size_t bytes = sources <= 4 ? 2600 : sources <= 9 ? 300 : 40;
      trials.run(trials.make(type, op, sources, (bytes + trials.below(16)) / size_of(type)));
    }
  });
}

TEST_CASE("any number of sources is summed in the CPU's order") {
  if (!open_device()) return;
  Trials trials(2);
  for (std::uint32_t sources = 1; sources <= 256; ++sources) {
    Trial trial = trials.make(DataType::float32, Op::sum, sources, 21);
    // Every addition rounds, and nothing swallows the others.
    trial.fill = [&](std::size_t, std::byte* data) {
      for (std::size_t i = 0; i < 21; ++i)
        set_value(trial.type, data, i, static_cast<double>(trials.below(1U << 30)) / 7 - 7e7);
    };
    trials.run(trial);
  }
}

TEST_CASE("any one of the sources is pre-multiplied") {
  if (!open_device()) return;
  Trials trials(3);
  for (const std::uint32_t sources : {1, 2, 4, 8, 13}) {
    for (std::int32_t scaled = -1; scaled < static_cast<std::int32_t>(sources); ++scaled) {
      Trial trial = trials.make(DataType::int32, Op::premultiplied_sum, sources, 601);
      trial.scaled_source = scaled;
      trial.factor = -3;
      trials.run(trial);
    }
  }
}

TEST_CASE("special values meet each other as on the CPU") {
  if (!open_device()) return;
  Trials trials(4);
  for_each_reduction([&](DataType type, Op op) {
    // Each sign and top of an exponent, with each bottom: zeros, denormals, the largest numbers,
    // infinities, both kinds of NaN and the integers' limits are all among them.
    const std::size_t width = size_of(type), bits = 8 * width;
    const int fraction = type == DataType::float16    ? 10
                         : type == DataType::bfloat16 ? 7
                         : type == DataType::float32  ? 23
                         : type == DataType::float64  ? 52
                                                      : 3;
    const std::uint64_t sign = std::uint64_t{1} << (bits - 1), unit = std::uint64_t{1} << fraction;
    std::vector<std::uint64_t> values;
    for (const std::uint64_t top : {0 * unit, unit, sign / 2 - unit, sign - 2 * unit, sign - unit})
      for (const std::uint64_t bottom : {0 * unit, std::uint64_t{1}, unit / 2, unit - 1})
        values.insert(values.end(), {top | bottom, sign | top | bottom});

    const std::size_t count = values.size();
    Trial trial = trials.make(type, op, 2, count * count);
    trial.fill = [&](std::size_t source, std::byte* data) {
      for (std::size_t i = 0; i < count * count; ++i)
        std::memcpy(data + i * width, &values[source == 0 ? i / count : i % count], width);
    };
    for (const std::uint32_t divisor : {2, 3}) {
      trial.divisor = divisor;
      trials.run(trial);
      if (op != Op::average && op != Op::truncated_average) break;
    }
  });
}

TEST_CASE("every 16-bit float is widened and rounded as on the CPU") {
  if (!open_device()) return;
  Trials trials(5);
  for (const DataType type : {DataType::float16, DataType::bfloat16}) {
    // Halving makes ties among denormals, and 1.5 among all the others, up to overflow.
    for (const double factor : {0.5, 1.5, 0.1}) {
      Trial trial = trials.make(type, Op::premultiplied_sum, 1, 1 << 16);
      trial.scaled_source = 0;
      trial.factor = factor;
      trial.fill = [](std::size_t, std::byte* data) {
        for (std::size_t i = 0; i < 1 << 16; ++i) std::memcpy(data + 2 * i, &i, 2);
      };
      trials.run(trial);
    }
  }
}

TEST_CASE("every pair of bytes is combined as on the CPU") {
  if (!open_device()) return;
  Trials trials(6);
  for_each_reduction([&](DataType type, Op op) {
    if (size_of(type) != 1) return;
    Trial trial = trials.make(type, op, 2, 1 << 16);
    trial.divisor = 7;
    trial.fill = [](std::size_t source, std::byte* data) {
      for (std::size_t i = 0; i < 1 << 16; ++i) data[i] = static_cast<std::byte>(i >> 8 * source);
    };
    trials.run(trial);
  });
}

TEST_CASE("a source and a destination may each lie at any address") {
  if (!open_device()) return;
  Trials trials(7);
  for (std::size_t from = 0; from < 16; ++from) {
    for (std::size_t to = 0; to < 16; ++to) {
      for (Trial& trial : make_each_loop(trials, DataType::uint64, 71)) {
        trial.offsets.assign(trial.sources + 1, 0);
        trial.offsets[trials.below(trial.sources)] = from;
        trial.offsets.back() = to;
        trial.destinations = {trial.sources};
        trials.run(trial);
      }
    }
  }
}

TEST_CASE("a job may end anywhere") {
  if (!open_device()) return;
  Trials trials(8);
  // The ends of a pack, of a row, and of each loop's tile.
  for (const std::size_t edge : {17, 512, 1024, 2048, 4096})
    for (std::size_t bytes = edge - 17; bytes <= edge + 17; ++bytes)
      for (const Trial& trial : make_each_loop(trials, DataType::uint8, bytes)) trials.run(trial);
}

TEST_CASE("nothing beyond the end of a buffer is read") {
  if (!open_device()) return;
  Trials trials(9);
  for (const std::size_t bytes : {1, 15, 16, 17, 32, 528, 543})
    for (const Trial& trial : make_each_loop(trials, DataType::uint8, bytes))
      trials.run_apart(trial);
}

TEST_CASE("every class copies bytes unchanged") {
  if (!open_device()) return;
  Trials trials(10);
  for (const DataType type : kDataTypes)
    for (const std::size_t bytes : {3, 9001}) trials.run(make_copy(trials, type, bytes));
  trials.run(make_copy(trials, DataType::opaque, 9001));
}

TEST_CASE("a result goes to any number of destinations, its own sources among them") {
  if (!open_device()) return;
  Trials trials(11);
  for (const std::size_t destinations : {9, 256}) {
    for (Trial& trial : make_each_loop(trials, DataType::bfloat16, 301)) {
      trial.offsets.resize(destinations);
      trial.destinations.clear();
      for (std::size_t i = 0; i < destinations; ++i) {
        trial.offsets[i] = trials.below(16);
        trial.destinations.push_back(i);
      }
      trials.run(trial);
    }
  }
}

TEST_CASE("a block may have any number of threads") {
  if (!open_device()) return;
  Trials trials(12);
  for (const unsigned threads : {1U, 16U, 31U, 32U, 33U, 96U, most_threads()}) {
    // In place, so that a pack done twice shows. Every thread has more than one turn.
    for (Trial& trial : make_each_loop(trials, DataType::uint64, 18 * threads + 1201)) {
      trial.destinations.push_back(0);
      trial.threads = threads;
      trial.blocks = threads == 33 ? 3 : 1;
      trials.run(trial);
    }
  }
}

TEST_CASE("one block does a job of more than 4 GiB", "[long]") {
  if (!open_device()) return;
  constexpr std::size_t kBytes = (std::size_t{1} << 32) + 5003;
  const auto first = device::allocate_device(kBytes + 1, "a long job");
  const auto second = device::allocate_device(kBytes + 1, "a long job");
  device::check(cudaMemset(first.get(), 3, kBytes + 1), "filling");
  device::DeviceMemory pointers;

  const auto run = [&](Trial trial, int expected) {
    trial.type = DataType::uint8;
    trial.bytes = kBytes;
    trial.threads = 256;
    trial.destinations = {trial.sources};
    std::vector<std::byte*> buffers(trial.sources, trial.only_copies ? first.get() : second.get());
    buffers.push_back(second.get());
    run_on_device(trial, buffers, pointers);

    // An offset that wrapped would do the start twice, and the end never.
    std::vector<std::byte> window(8192), wanted(window.size(), static_cast<std::byte>(expected));
    for (const std::size_t start : {std::size_t{0}, kBytes / 2 - 4096, kBytes + 1 - 8192}) {
      copy_bytes(window.data(), second.get() + start, window.size());
      if (start + window.size() > kBytes) wanted.back() = std::byte{0};
      CHECK((window == wanted));
    }
  };
  run({.only_copies = true, .sources = 1}, 3);
  run({.op = Op::sum, .sources = 2}, 6);
  run({.op = Op::product, .sources = 3}, 216);
}

}  // namespace
}  // namespace ringfold::test
