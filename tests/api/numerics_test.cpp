// What docs/numerics.md promises of whole calls.

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>
#include <random>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "tests/api/checks.hpp"
#include "tests/api/pattern.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/reference.hpp"

namespace ringfold::test {
namespace {

enum class Call { blocking, async };

void check_pattern(Communicator& world, const Pattern& pattern, std::size_t count,
                   const CallOptions& options = {}, Call call = Call::blocking) {
  std::vector<std::byte> data(count * size_of(pattern.type()));
  const std::size_t phase = count % Pattern::kPeriod;
  pattern.write_input(world.rank(), data.data(), count, phase);
  const Buffer buffer(data.data(), count, pattern.type());
  if (call == Call::blocking) {
    world.all_reduce(buffer, pattern.op(), options);
  } else {
    Request request = world.all_reduce_async(buffer, pattern.op(), options);
    await([&] { return request.test(); });
  }
  EXPECT(pattern.is_result(data.data(), count, phase));
}

double error_factor(std::string_view algorithm, DataType type, unsigned ranks) {
  const bool narrow = size_of(type) == 2;
  const double u = type == DataType::bfloat16  ? 0x1p-8
                   : type == DataType::float16 ? 0x1p-11
                   : type == DataType::float32 ? 0x1p-24
                                               : 0x1p-53;
  const auto levels = static_cast<double>(std::bit_width(ranks - 1));
  if (is_direct(algorithm)) return narrow ? u + levels * 0x1p-24 : levels * u;
  if (algorithm == "tree") return narrow ? levels * (u + 0x1p-23) : 2 * levels * u;
  return (ranks - 1) * (narrow ? u + 0x1p-24 : u);
}

TEST_CASE("sums of random values keep the error bound, with the same bits on all ranks") {
  constexpr std::size_t kCount = 3001;
  const int ranks = GENERATE(2, 3, 5, 8, 9);
  const DataType type =
      GENERATE(DataType::float16, DataType::bfloat16, DataType::float32, DataType::float64);
  std::mt19937_64 random(seed() + ranks);
  std::vector<std::vector<std::byte>> inputs(ranks, std::vector<std::byte>(kCount * size_of(type)));
  std::vector<long double> exact(kCount);
  std::vector<long double> magnitude(kCount);
  for (std::vector<std::byte>& input : inputs) {
    for (std::size_t i = 0; i < kCount; ++i) {
      set_value(type, input.data(), i, std::normal_distribution(1.0, 4.0)(random));
      exact[i] += value_at(type, input.data(), i);
      magnitude[i] += std::fabs(value_at(type, input.data(), i));
    }
  }
  const std::vector<std::string> algorithms = all_algorithms();
  check_job(ranks, {}, [&](Communicator& world) {
    for (const std::string& algorithm : algorithms) {
      std::vector<std::byte> sum = inputs[world.rank()];
      const CallReport report =
          world.all_reduce({sum.data(), kCount, type}, Op::sum, {.algorithm = algorithm});
      // The bound is stated to first order.
      const double factor = 1.05 * error_factor(report.algorithm, type, ranks);
      for (std::size_t i = 0; i < kCount; ++i) {
        EXPECT(std::fabs(value_at(type, sum.data(), i) - exact[i]) <= factor * magnitude[i]);
      }
      std::vector<std::byte> any_bits = sum;
      world.all_reduce({any_bits.data(), any_bits.size(), DataType::uint8}, Op::bit_or);
      EXPECT(any_bits == sum);
    }
  });
}

TEST_CASE("auto rounds a bfloat16 sum once at every size") {
  constexpr BFloat16 kOne{0x3f80};
  constexpr BFloat16 k256{0x4380};
  constexpr BFloat16 k260{0x4382};
  check_job(5, {.transport = GENERATE("shm", "tcp")}, [&](Communicator& world) {
    for (std::size_t count = 1; count <= (kSanitized ? 1 << 18 : 1 << 23); count *= 2) {
      std::vector<BFloat16> data(count, kOne);
      for (std::size_t i = world.rank(); i < count; i += 5) data[i] = k256;
      world.all_reduce(data);
      EXPECT(std::all_of(data.begin(), data.end(), [&](auto x) { return x.bits == k260.bits; }));
    }
  });
}

TEST_CASE("reproducible bits depend on neither size, position nor transport") {
  const int ranks = GENERATE(3, 6, 7);
  const std::vector<Pattern> patterns = all_patterns(ranks, Order::fixed, seed());
  check_job(ranks, {.transport = GENERATE("shm", "tcp"), .reproducible = true},
            [&](Communicator& world) {
              for (const Pattern& pattern : patterns) {
                if (!is_floating(pattern.type())) continue;
                for (const std::size_t count : {1, 100, 5000}) check_pattern(world, pattern, count);
                if (pattern.op() == Op::sum) check_pattern(world, pattern, 300'000);
              }
              const CallReport large = check_sum(world, std::size_t{100'000} * ranks);
              EXPECT(large.sent_bytes == large.bound_bytes);
            });
}

TEST_CASE("reproducible mode refuses algorithms that add in another order") {
  const std::string algorithm = GENERATE("ring", "tree");
  MemoryStore store;
  expect_error(ErrorCode::invalid_setting, "reproducible", [&] {
    Context::from_store(store, 0, 2, on_loopback({.algorithm = algorithm, .reproducible = true}));
  });
  check_job(2, {.reproducible = true}, [&](Communicator& world) {
    expect_error(ErrorCode::invalid_argument, "reproducible",
                 [&] { check_sum(world, 10, {.algorithm = algorithm}); });
    check_sum(world, 10);
  });
}

// The control bits, without the flags that arithmetic raises.
std::uint64_t float_controls() {
#if defined(__x86_64__)
  return _mm_getcsr() & ~0x3fU;
#elif defined(__aarch64__)
  std::uint64_t controls = 0;
  asm volatile("mrs %0, fpcr" : "=r"(controls));
  return controls;
#else
  return std::fegetround();
#endif
}

void flush_denormals() {
#if defined(__x86_64__)
  _mm_setcsr(_mm_getcsr() | 0x8040);
#elif defined(__aarch64__)
  asm volatile("msr fpcr, %0" : : "r"(float_controls() | 1 << 24));
#endif
}

TEST_CASE("the caller's floating-point mode changes no result, and is kept") {
  const int rounding = GENERATE(FE_TONEAREST, FE_UPWARD, FE_TOWARDZERO);
  const std::vector<Pattern> fixed = all_patterns(3, Order::fixed, seed());
  const std::vector<Pattern> any = all_patterns(3, Order::any, seed());
  const std::vector<std::string> algorithms = all_algorithms();
  check_job(3, {}, [&](Communicator& world) {
    std::fesetround(rounding);
    flush_denormals();
    const std::uint64_t controls = float_controls();
    for (const std::string& algorithm : algorithms) {
      for (const Pattern& pattern : is_direct(algorithm) ? fixed : any) {
        if (!is_floating(pattern.type())) continue;
        // The progress thread inherits the mode.
        for (const Call call : {Call::blocking, Call::async}) {
          check_pattern(world, pattern, 1000, {.algorithm = algorithm}, call);
          EXPECT(float_controls() == controls);
        }
      }
    }
    expect_error(ErrorCode::mismatch, "count", [&] { check_sum(world, 1 + world.rank()); });
    EXPECT(float_controls() == controls);
  });
}

TEST_CASE("every instruction set gives the same bits, also side by side in one job") {
  const std::vector<std::string> sets = info().instruction_sets;
  const std::size_t first = GENERATE_COPY(range<std::size_t>(0, sets.size()));
  const std::vector<Pattern> patterns = all_patterns(3, Order::fixed, seed());
  MemoryStore store;
  check_ranks(3, Ranks::processes, [&](int rank) {
    const std::string& set = sets[(first + rank) % sets.size()];
    set_variable("RINGFOLD_ISA", set.c_str());
    EXPECT(info().instruction_set == set);
    Communicator world = Context::from_store(store, rank, 3, on_loopback()).world();
    for (const Pattern& pattern : patterns) {
      check_pattern(world, pattern, 1021, {.algorithm = "one_shot"});
    }
  });
}

}  // namespace
}  // namespace ringfold::test
