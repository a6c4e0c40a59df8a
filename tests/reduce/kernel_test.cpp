// Every kernel against the reference, and the memory that it may touch.

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <set>

#include "reduce/reduce.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/ranks.hpp"
#include "tests/support/reference.hpp"

namespace ringfold::test {
namespace {

using detail::kernel_sets;
using detail::KernelSet;
using Bytes = std::vector<std::byte>;

template <typename Visit>
void for_each_reduction(const Visit& visit) {
  for (const DataType type : kDataTypes) {
    for (const Op op : kOps) {
      if (!supports(type, op)) continue;
      INFO(to_string(type) << " " << to_string(op));
      visit(type, op);
    }
  }
}

// Buffers at random byte offsets in one block, with random guard bytes around each.
struct Arena {
  Arena(std::size_t buffers, std::size_t bytes, std::mt19937_64& random) {
    std::size_t end = 0;
    for (std::size_t i = 0; i < buffers; ++i) {
      offsets.push_back(end + 64 + random() % 64);
      end = offsets.back() + bytes;
    }
    memory.resize((end / 8 + 9) * 8);
    fill_extreme(DataType::uint64, memory.data(), memory.size() / 8, random());
  }

  std::byte* buffer(std::size_t index) { return memory.data() + offsets[index]; }

  Bytes memory;
  std::vector<std::size_t> offsets;
};

// Among many sources an extreme value would swallow nearly every result, so only a few keep theirs.
void fill_source(DataType type, Op op, std::byte* data, std::size_t count, bool extreme,
                 std::mt19937_64& random) {
  if (type == DataType::boolean) {
    // Any byte may stand for true. Most sources hold the value that leaves the result open.
    const bool is_and = op == Op::product || op == Op::min || op == Op::bit_and;
    for (std::size_t i = 0; i < count; ++i) {
      const bool truth = extreme && random() % 4 == 0 ? !is_and : is_and;
      data[i] = static_cast<std::byte>(truth ? 1 + random() % 255 : 0);
    }
    return;
  }
  if (extreme) return fill_extreme(type, data, count, random());
  for (std::size_t i = 0; i < count; ++i) {
    const double odd = static_cast<double>(random() >> 12 | 1);
    if (is_floating(type))
      set_value(type, data, i, op == Op::product ? 0.75 + odd * 0x1p-53 : odd * 0x1p-50 - 2);
    else
      set_value(type, data, i, odd);
  }
}

// Runs one job on every set, with random offsets, aliasing and divisor, and compares all memory.
void check_random_job(DataType type, Op op, std::size_t source_count, std::size_t count,
                      std::mt19937_64& random) {
  const std::size_t bytes = count * size_of(type);
  Arena arena(source_count + 3, bytes, random);
  std::vector<const std::byte*> sources;
  for (std::size_t i = 0; i < source_count; ++i) {
    fill_source(type, op, arena.buffer(i), count, random() % source_count < 4, random);
    sources.push_back(arena.buffer(i));
  }
  std::byte* destination = arena.buffer(random() % 2 ? source_count : random() % source_count);
  std::byte* const seconds[] = {nullptr, nullptr, arena.buffer(source_count + 1),
                                arena.buffer(random() % source_count)};
  std::byte* second = seconds[random() % std::size(seconds)];
  const bool refills = second != nullptr && second != destination && random() % 2 == 0;
  const std::byte* const refill = refills ? arena.buffer(source_count + 2) : nullptr;
  std::byte* const claimed = random() % 2 ? arena.buffer(random() % source_count) : nullptr;
  const std::size_t divisor = random() % 2 ? source_count : 1 + random() % 40;

  const Bytes before = arena.memory;
  const Bytes expected = reference_reduce(type, op, sources, count, divisor);
  Bytes first_result;
  for (const KernelSet& set : kernel_sets()) {
    set.find(type, op)(
        {sources.data(), source_count, destination, second, count, divisor, refill, claimed});
    const Bytes result(destination, destination + bytes);
    if (first_result.empty()) first_result = result;

    std::string fault;
    if (const auto i = first_difference(type, result.data(), expected.data(), count)) {
      fault = fmt::format("element {} is {}, not {}", *i, value_at(type, result.data(), *i),
                          value_at(type, expected.data(), *i));
    } else if (result != first_result) {
      fault = "its NaNs differ from those of the first set";
    } else if (second != nullptr &&
               !std::equal(second, second + bytes, refills ? refill : destination)) {
      fault = "the second destination is wrong";
    }
    for (std::byte* written : {destination, second})
      if (written) std::memcpy(written, before.data() + (written - arena.memory.data()), bytes);
    if (std::memcmp(arena.memory.data(), before.data(), before.size()) != 0)
      fault = "it wrote outside the destinations";
    if (!fault.empty())
      FAIL(set.name << ", " << source_count << " sources of " << count << ": " << fault);
  }
  SUCCEED();
}

// Anonymous memory, zero at first.
class Mapping {
 public:
  explicit Mapping(std::size_t bytes)
      : bytes_(bytes),
        data_(mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {
    REQUIRE(data_ != MAP_FAILED);
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() { munmap(data_, bytes_); }

  std::byte* data() const { return static_cast<std::byte*>(data_); }

 private:
  std::size_t bytes_;
  void* data_;
};

TEST_CASE("every set has its own name and exactly the supported kernels") {
  REQUIRE_FALSE(kernel_sets().empty());
  std::set<std::string_view> names;
  for (const KernelSet& set : kernel_sets()) {
    CHECK(names.insert(set.name).second);
    for (std::size_t type_index = 0; type_index <= std::size(kDataTypes) + 1; ++type_index) {
      const auto type = static_cast<DataType>(type_index);
      CAPTURE(set.name, type_index);
      CHECK((set.find_scale(type) != nullptr) == supports(type, Op::premultiplied_sum));
      for (std::size_t op_index = 0; op_index <= std::size(kOps); ++op_index) {
        const auto op = static_cast<Op>(op_index);
        CAPTURE(op_index);
        CHECK((set.find(type, op) != nullptr) == supports(type, op));
      }
    }
  }
}

TEST_CASE("kernels match the reference for any number of sources") {
  std::mt19937_64 random(seed());
  for_each_reduction([&](DataType type, Op op) {
    for (int round = 0; round < (long_run() ? 20 : 1); ++round) {
      for (std::size_t sources = 1; sources <= 17; ++sources)
        check_random_job(type, op, sources, 64 + random() % 500, random);
      // Long enough for the loops that fetch ahead.
      for (const std::size_t sources : {2, 2, 2, 3, 4})
        check_random_job(type, op, sources, (1280 + random() % 1024) / size_of(type), random);
      for (const std::size_t sources : {24, 33, 64, 127, 300})
        check_random_job(type, op, sources, 64 + random() % 64, random);
    }
  });
  check_random_job(DataType::float32, Op::sum, 4099, 47, random);
  check_random_job(DataType::bfloat16, Op::average, 3000, 47, random);
}

TEST_CASE("kernels match the reference for every length of tail") {
  std::mt19937_64 random(seed());
  for_each_reduction([&](DataType type, Op op) {
    for (std::size_t count = 0; count * size_of(type) <= 130; ++count) {
      check_random_job(type, op, 2, count, random);
      check_random_job(type, op, 1 + random() % 9, count, random);
    }
  });
}

TEST_CASE("copies match memcpy at any length and offset, and write nothing else") {
  std::mt19937_64 random(seed());
  for (std::size_t bytes = 0; bytes < 2000; bytes += bytes < 200 ? 1 : random() % 32) {
    const Arena before(4, bytes, random);
    for (const KernelSet& set : kernel_sets()) {
      CAPTURE(set.name, bytes);
      Arena result = before;
      Arena expected = before;
      const auto expect_copy = [&](std::size_t to, std::size_t from) {
        std::copy_n(expected.buffer(from), bytes, expected.buffer(to));
      };
      const std::byte* const source = result.buffer(0);
      detail::ReduceJob job{&source, 1, result.buffer(1), nullptr, bytes};
      expect_copy(1, 0);
      const auto manner = random() % 4;
      if (manner == 1) {
        job.second_destination = result.buffer(2);
        expect_copy(2, 0);
      } else if (manner == 2) {
        job.second_destination = result.buffer(0);
        job.second_source = result.buffer(3);
        expect_copy(0, 3);
      }
      manner == 3 ? set.stream(job.destination, source, bytes) : set.copy_ahead(job);
      REQUIRE((result.memory == expected.memory));
    }
  }
}

TEST_CASE("kernels read nothing before or after a source") {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const Mapping mapping(3 * page);
  std::byte* const begin = mapping.data() + page;
  REQUIRE(mprotect(begin - page, page, PROT_NONE) == 0);
  REQUIRE(mprotect(begin + page, page, PROT_NONE) == 0);
  Bytes result(130);
  for_each_reduction([&](DataType type, Op op) {
    fill_extreme(type, begin, page / size_of(type), seed());
    for (const std::size_t source_count : {2, 3, 4, 8, 9}) {
      for (std::size_t count = 0; count * size_of(type) <= result.size(); ++count) {
        std::vector<const std::byte*> sources(source_count, begin + page - count * size_of(type));
        sources[count % source_count] = begin;
        const Bytes expected = reference_reduce(type, op, sources, count, 1);
        for (const KernelSet& set : kernel_sets()) {
          set.find(type, op)({sources.data(), source_count, result.data(), nullptr, count});
          REQUIRE_FALSE(first_difference(type, result.data(), expected.data(), count).has_value());
        }
      }
    }
  });
}

TEST_CASE("scaling matches the reference at any length and offset, and writes nothing else") {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const std::vector<double> whole = {0, 1, -1, 3, -77, 257, 65539, 0x1p32 + 5, 0x1p53, 1 - 0x1p53};
  const std::vector<double> real = {0, -0.0, 1, -0.1, 1.0 / 3, 1e-7, 1e-42, 3e4, 1e300, kInfinity};
  std::mt19937_64 random(seed());
  for (const DataType type : kDataTypes) {
    if (!supports(type, Op::premultiplied_sum)) continue;
    for (const double factor : is_floating(type) ? real : whole) {
      for (std::size_t count = 0; count * size_of(type) <= 200; ++count) {
        Arena arena(2, count * size_of(type), random);
        fill_extreme(type, arena.buffer(0), count, random());
        Arena expected = arena;
        const Bytes product = reference_scale(type, arena.buffer(0), count, factor);
        std::copy(product.begin(), product.end(), expected.buffer(1));
        for (std::size_t i = 0; i < count; ++i) {
          if (std::isnan(value_at(type, product.data(), i)))
            std::memset(expected.buffer(1) + i * size_of(type), 0xff, size_of(type));
        }
        for (const KernelSet& set : kernel_sets()) {
          Arena result = arena;
          set.find_scale(type)(result.buffer(0), result.buffer(1), count, factor);
          if (result.memory != expected.memory)
            FAIL(set.name << ": " << count << " of " << to_string(type) << " times " << factor);
        }
      }
    }
  }
  SUCCEED();
}

TEST_CASE("scaling reads nothing after its source") {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const Mapping mapping(2 * page);
  REQUIRE(mprotect(mapping.data() + page, page, PROT_NONE) == 0);
  for (const DataType type : kDataTypes) {
    if (!supports(type, Op::premultiplied_sum)) continue;
    for (std::size_t bytes = 0; bytes <= 130; bytes += size_of(type)) {
      for (const KernelSet& set : kernel_sets()) {
        Bytes result(bytes, std::byte{1});
        set.find_scale(type)(mapping.data() + page - bytes, result.data(), bytes / size_of(type),
                             2);
        REQUIRE(result == Bytes(bytes));
      }
    }
  }
}

TEST_CASE("an empty job touches no buffer") {
  const std::byte* const sources[9] = {};
  std::byte untouched{7};
  for_each_reduction([&](DataType type, Op op) {
    for (const KernelSet& set : kernel_sets())
      for (std::size_t count = 1; count <= std::size(sources); ++count)
        set.find(type, op)({sources, count, nullptr, &untouched, 0});
  });
  CHECK(untouched == std::byte{7});
}

TEST_CASE("averages take divisors beyond the range of the type") {
  constexpr std::size_t kCount = 203;
  Bytes source(kCount * 8);
  Bytes result(source.size());
  const std::vector<const std::byte*> sources = {source.data()};
  for (const DataType type : kDataTypes) {
    const Op op = is_floating(type) ? Op::average : Op::truncated_average;
    if (!supports(type, op)) continue;
    fill_extreme(type, source.data(), kCount, seed());
    for (const int bits : {1, 7, 8, 15, 16, 24, 31, 32, 63}) {
      const std::size_t power = std::size_t{1} << bits;
      for (const std::size_t divisor : {power - 1, power, power + 1, power - 1 + power}) {
        const Bytes expected = reference_reduce(type, op, sources, kCount, divisor);
        for (const KernelSet& set : kernel_sets()) {
          CAPTURE(set.name, to_string(type), divisor);
          set.find(type, op)({sources.data(), 1, result.data(), nullptr, kCount, divisor});
          CHECK_FALSE(first_difference(type, result.data(), expected.data(), kCount).has_value());
        }
      }
    }
  }
}

TEST_CASE("a count beyond 2^32 reaches the last element", "[long]") {
  constexpr std::size_t kCount = (std::size_t{1} << 32) + 75;
  const Mapping buffer(kCount);
  const std::size_t marks[] = {0, kCount / 2, kCount - 70, kCount - 1};
  for (const std::size_t mark : marks) buffer.data()[mark] = std::byte{1};
  const std::byte* const sources[] = {buffer.data(), buffer.data(), buffer.data()};
  const auto sum = kernel_sets().front().find(DataType::uint8, Op::sum);
  sum({sources, 2, buffer.data(), nullptr, kCount});
  sum({sources, 3, buffer.data(), nullptr, kCount});
  for (const std::size_t mark : marks) CHECK(buffer.data()[mark] == std::byte{6});
}

}  // namespace
}  // namespace ringfold::test
