// What the reducing collectives compute, and reproducible mode's formula.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "tests/collectives/layouts.hpp"
#include "tests/collectives/trial.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/reference.hpp"

namespace ringfold::test {
namespace {

constexpr DataType kFloats[] = {DataType::float16, DataType::bfloat16, DataType::float32,
                                DataType::float64};

using Values = std::function<double(int rank, std::size_t index)>;
using Verdict = std::function<bool(std::size_t index, double result)>;

struct Sum {
  DataType type;
  Reduction op;
  // A multiple of the number of ranks.
  std::size_t count;
  Values values;
  Verdict is_right;
};

// Reduces by one of the first four forms, and judges what this rank gets.
CallReport check_form(Communicator& world, const Form& form, const std::string& algorithm,
                      const Sum& sum) {
  const int rank = world.rank();
  const int last = world.size() - 1;
  Bytes input(sum.count * size_of(sum.type));
  for (std::size_t i = 0; i < sum.count; ++i)
    set_value(sum.type, input.data(), i, sum.values(rank, i));
  std::vector<std::size_t> counts(world.size(), sum.count / world.size());
  if (form.uneven) counts[last] += std::exchange(counts[last / 2], 0);
  const bool scatters = form.kind == Kind::reduce_scatter;
  std::size_t first = 0;
  for (int before = 0; before < rank && scatters; ++before) first += counts[before];

  Bytes output(input.size());
  const ConstBuffer from(input.data(), sum.count, sum.type);
  const Buffer to(output.data(), scatters ? counts[rank] : sum.count, sum.type);
  const CallOptions options{.algorithm = algorithm};
  const CallReport report = form.uneven ? world.reduce_scatter_v(from, to, counts, sum.op, options)
                            : scatters  ? world.reduce_scatter(from, to, sum.op, options)
                            : form.has_root() ? world.reduce(from, to, sum.op, last, options)
                                              : world.all_reduce(from, to, sum.op, options);
  for (std::size_t i = 0; i < to.count && (!form.has_root() || rank == last); ++i) {
    EXPECT(sum.is_right(first + i, value_at(sum.type, output.data(), i)));
  }
  return report;
}

std::span<const Form> reducing_forms() { return std::span(kForms).first(4); }

void check_every_algorithm(Communicator& world, const Sum& sum) {
  for (const Form& form : reducing_forms()) {
    for (const std::string& algorithm : algorithms_for(form.collective)) {
      check_form(world, form, algorithm, sum);
    }
  }
}

// Its sign and size vary so much that almost any other order of additions shows.
double ragged(DataType type, int rank, std::size_t index) {
  std::uint64_t bits = (seed() + index * 16 + rank + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 32) * 0xbf58476d1ce4e5b9;
  const double unit = static_cast<double>(bits >> 11) * 0x1p-52 - 1;
  std::byte rounded[8];
  set_value(type, rounded, 0, std::ldexp(unit, static_cast<int>((bits >> 40) % 12) - 4));
  return value_at(type, rounded, 0);
}

TEST_CASE("a bfloat16 sum is rounded once by every reducing collective") {
  check_job(5, {}, [](Communicator& world) {
    for (const Form& form : reducing_forms()) {
      for (const std::size_t count : {5, 1000, 200'000}) {
        check_form(world, form, "auto",
                   {DataType::bfloat16, Op::sum, count,
                    [](std::size_t rank, std::size_t i) { return i % 5 == rank ? 256 : 1; },
                    [](std::size_t, double result) { return result == 260; }});
      }
    }
  });
}

TEST_CASE("min and max give NaN whichever rank holds it") {
  std::vector<std::array<double, 4>> orders;
  std::array<double, 4> order{1, 2, 3, 4};
  do {
    std::ranges::replace(orders.emplace_back(order), 2, std::nan(""));
  } while (std::next_permutation(order.begin(), order.end()));
  check_layout(4, all_layouts()[3], [&](Communicator& world) {
    for (const DataType type : kFloats) {
      for (const Op op : {Op::min, Op::max}) {
        check_every_algorithm(world,
                              {type, op, 4 * std::size_t{24 * 3 + 23},
                               [&](int rank, std::size_t i) { return orders[i % 24][rank]; },
                               [](std::size_t, double result) { return std::isnan(result); }});
      }
    }
  });
}

TEST_CASE("an integer average is refused, and the truncated one follows its rule") {
  check_job(3, {}, [](Communicator& world) {
    const Values signed_terms = [](int rank, std::size_t i) {
      return (rank == 0 ? 1 : 2) * (i % 2 == 0 ? 1 : -1);
    };
    for (const Form& form : reducing_forms()) {
      for (const DataType type : {DataType::int32, DataType::int8}) {
        expect_error(ErrorCode::invalid_argument, "truncated_average", [&] {
          check_form(world, form, "auto", {type, Op::average, 6, signed_terms});
        });
      }
    }
    check_every_algorithm(world,
                          {DataType::int32, Op::truncated_average, 6, signed_terms,
                           [](std::size_t i, double got) { return got == (i % 2 ? -1 : 1); }});
    check_every_algorithm(
        world, {DataType::int8, Op::truncated_average, 6, [](int, std::size_t) { return 100; },
                [](std::size_t, double got) { return got == 14; }});
  });
}

TEST_CASE("sharded gradients are averaged, by division or by a factor") {
  check_job(2, {}, [](Communicator& world) {
    for (const Reduction op : {Reduction(Op::average), premultiplied_sum(0.5)}) {
      check_every_algorithm(
          world, {DataType::float32, op, 10,
                  [](int rank, std::size_t i) { return static_cast<double>(i) + 3 * rank; },
                  [](std::size_t i, double got) { return got == static_cast<double>(i) + 1.5; }});
    }
  });
}

TEST_CASE("an average keeps its error bound under every algorithm and layout") {
  const int size = GENERATE(3, 5, 6, 7);
  check_layout(size, all_layouts()[GENERATE(0, 3, 4)], [&](Communicator& world) {
    const Values values = [](int rank, std::size_t i) {
      return ragged(DataType::float32, rank, i);
    };
    const Verdict is_near = [&](std::size_t i, double result) {
      double sum = 0;
      double magnitude = 0;
      for (int rank = 0; rank < size; ++rank) {
        sum += values(rank, i);
        magnitude += std::abs(values(rank, i));
      }
      return std::abs(result - sum / size) <= 0x1p-24 * magnitude;
    };
    check_every_algorithm(world, {DataType::float32, Op::average, 210, values, is_near});
  });
}

TEST_CASE("masks are copied, and reduce as or and as and") {
  check_job(2, {}, [](Communicator& world) {
    using Mask = std::array<bool, 4>;
    const Mask masks[] = {{false, false, true, true}, {false, true, false, true}};
    const Mask& own = masks[world.rank()];
    Mask copy = own;
    world.broadcast(copy, 1);
    EXPECT(copy == masks[1]);
    std::array<bool, 8> both{};
    world.gather(own, both, 0);
    EXPECT(world.rank() != 0 || std::memcmp(both.data(), masks, sizeof both) == 0);
    for (const Op op : {Op::sum, Op::max, Op::product, Op::min}) {
      const bool any = op == Op::sum || op == Op::max;
      check_every_algorithm(
          world, {DataType::boolean, op, 4, [&](int rank, std::size_t i) { return masks[rank][i]; },
                  [&](std::size_t i, double got) { return (got == 1) == (any ? i > 0 : i == 3); }});
    }
  });
}

template <typename Float>
Float formula(DataType type, std::size_t index, int lo, int hi) {
  if (hi - lo == 1) return static_cast<Float>(ragged(type, lo, index));
  int half = 1;
  while (2 * half < hi - lo) half *= 2;
  return formula<Float>(type, index, lo, lo + half) + formula<Float>(type, index, lo + half, hi);
}

// One vector of values, repeated from `offset` on to fill a buffer of any size.
Sum reproducible_sum(DataType type, Op op, int ranks, std::size_t count, std::size_t offset) {
  constexpr std::size_t kVector = 101;
  const int divisor = op == Op::average ? ranks : 1;
  std::vector<double> results;
  std::vector<double> terms;
  for (std::size_t i = 0; i < kVector; ++i) {
    std::byte rounded[8];
    set_value(type, rounded, 0,
              type == DataType::float64
                  ? formula<double>(type, i, 0, ranks) / divisor
                  : formula<float>(type, i, 0, ranks) / static_cast<float>(divisor));
    results.push_back(value_at(type, rounded, 0));
    for (int rank = 0; rank < ranks; ++rank) terms.push_back(ragged(type, rank, i));
  }
  return {type, op, count,
          [=](int rank, std::size_t i) { return terms[(i + offset) % kVector * ranks + rank]; },
          [=](std::size_t i, double result) {
            return std::bit_cast<std::uint64_t>(result) ==
                   std::bit_cast<std::uint64_t>(results[(i + offset) % kVector]);
          }};
}

void check_formula(Communicator& world, Random random) {
  const int size = world.size();
  for (const Form& form : reducing_forms()) {
    const DataType large = kFloats[random() % std::size(kFloats)];
    for (const DataType type : kFloats) {
      for (const std::size_t most : {3, 200, type == large || long_run() ? 100'000 / size : 40}) {
        const Op op = random() % 3 == 0 ? Op::average : Op::sum;
        const std::size_t count = size * (1 + random() % most);
        check_form(world, form, "auto", reproducible_sum(type, op, size, count, random() % 1000));
      }
    }
  }
}

TEST_CASE("reproducible mode equals its formula at any size and offset, on every layout") {
  const int size = GENERATE(range(1, 10));
  Random seeds(seed() + size);
  for (Layout layout : all_layouts()) {
    layout.options.reproducible = true;
    const Random random(seeds());
    check_layout(size, layout, [&](Communicator& world) { check_formula(world, random); });
  }
}

TEST_CASE("reproducible mode equals its formula with every instruction set") {
  const std::vector<std::string> sets = info().instruction_sets;
  const int size = GENERATE(range(1, 10));
  for (const std::string& set : sets) {
    INFO(set);
    set_variable("RINGFOLD_ISA", set.c_str());
    check_job(size, {.reproducible = true},
              [&](Communicator& world) { check_formula(world, Random(seed())); });
    set_variable("RINGFOLD_ISA", nullptr);
  }
}

TEST_CASE("a large reproducible all-reduce sends no more than the bound") {
  const int size = GENERATE(2, 3, 6, 9);
  Layout layout = all_layouts()[GENERATE(0, 2, 4)];
  layout.options.reproducible = true;
  check_layout(size, layout, [&](Communicator& world) {
    constexpr std::size_t kCount = 900'000;
    EXPECT(check_sum(world, kCount).sent_bytes == 2 * (size - 1) * kCount / size * 4);
  });
}

}  // namespace
}  // namespace ringfold::test
