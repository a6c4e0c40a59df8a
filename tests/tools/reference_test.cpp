#include "bench/reference.hpp"

#include <algorithm>

#include "bench/options.hpp"
#include "bench/report.hpp"
#include "ringfold/context.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/reference.hpp"

using namespace ringfold;
using cli::Reference;

namespace {

using Bytes = std::vector<std::byte>;

// Every rank's input to one call, scaled if need be, and rank 0's checker.
struct Case {
  static constexpr std::size_t kCount = 2500;
  static constexpr std::uint64_t kSeed = 7;

  Case(DataType element_type, Op operation, int ranks)
      : type(element_type), op(operation), checker(type, op, 0, ranks) {
    for (int rank = 0; rank < ranks; ++rank) {
      Bytes& input = inputs.emplace_back(kCount * size_of(type));
      Reference(type, op, rank, ranks).fill(view(input), kSeed);
      if (op != Op::premultiplied_sum) continue;
      input = test::reference_scale(type, input.data(), kCount, Reference::factor(rank));
    }
  }

  Buffer view(Bytes& bytes) const { return {bytes.data(), kCount, type}; }

  // Adds one part at a time and rounds each time, as a ring does.
  Bytes reduce(const std::vector<Bytes>& parts) const {
    const bool divides = op == Op::average || op == Op::truncated_average;
    Bytes total = parts.front();
    for (std::size_t i = 1; i < parts.size(); ++i) {
      total = test::reference_reduce(type, divides ? Op::sum : op, {total.data(), parts[i].data()},
                                     kCount, 1);
    }
    return divides ? test::reference_reduce(type, op, {total.data()}, kCount, inputs.size())
                   : total;
  }

  std::uint64_t wrong(Bytes result) const { return checker.count_wrong(view(result), kSeed); }

  DataType type;
  Op op;
  Reference checker;
  std::vector<Bytes> inputs;
};

template <typename Body>
void for_each_case(int ranks, Body body) {
  for (const DataType type : kDataTypes) {
    for (const Op op : kOps) {
      if (!supports(type, op)) continue;
      INFO(to_string(type) << ' ' << to_string(op) << " on " << ranks << " ranks");
      body(Case(type, op, ranks));
    }
  }
}

void check_both_orders(const Case& c) {
  CHECK(c.wrong(c.reduce(c.inputs)) == 0);
  CHECK(c.wrong(c.reduce({c.inputs.rbegin(), c.inputs.rend()})) == 0);
}

}  // namespace

TEST_CASE("the checker accepts the right result in any order of operations") {
  for_each_case(GENERATE(1, 2, 7), check_both_orders);
}

TEST_CASE("narrow types stay exact on many ranks") {
  check_both_orders(Case(DataType::bfloat16, Op::average, 70));
  check_both_orders(Case(DataType::bfloat16, Op::premultiplied_sum, 70));
  check_both_orders(Case(DataType::float16, Op::product, 30));
}

TEST_CASE("the checker sees a dropped, doubled or misplaced contribution") {
  for_each_case(5, [](const Case& c) {
    const bool idempotent = c.op == Op::min || c.op == Op::max || c.op == Op::bit_and ||
                            c.op == Op::bit_or ||
                            (c.type == DataType::boolean && c.op != Op::bit_xor);
    for (std::size_t rank = 0; rank < c.inputs.size(); ++rank) {
      auto parts = c.inputs;
      parts.push_back(parts[rank]);
      if (!idempotent) CHECK(c.wrong(c.reduce(parts)) > Case::kCount / 2);

      parts.pop_back();
      std::rotate(parts[rank].begin(), parts[rank].begin() + 1024, parts[rank].end());
      CHECK(c.wrong(c.reduce(parts)) > Case::kCount / 10);

      parts[rank].swap(parts.back());
      parts.pop_back();
      CHECK(c.wrong(c.reduce(parts)) > Case::kCount / 10);
    }
  });
}

TEST_CASE("the checker counts planted, stale and unwritten elements") {
  for_each_case(2, [](const Case& c) {
    Bytes result = c.reduce(c.inputs);
    CHECK(c.checker.count_wrong(c.view(result), Case::kSeed + 1) >
          Case::kCount / (c.type == DataType::boolean ? 4 : 2));
    for (const std::size_t at : {std::size_t{0}, result.size() / 2, result.size() - 1}) {
      result[at] ^= std::byte{1};
    }
    CHECK(c.wrong(result) == 3);
    c.checker.poison(c.view(result), Case::kSeed);
    CHECK(c.wrong(result) == Case::kCount);
  });
}

TEST_CASE("a sweep reports a collective that misses its last element") {
  cli::Sweep sweep = cli::parse_sweep(
      {{{"--minbytes", "64"}, {"--maxbytes", "64"}, {"--iters", "1"}, {"--check", "3"}},
       {"all_reduce"}});
  sweep.collective.call = [](Communicator& group, const cli::Call& call) {
    cli::Call shorter = call;
    shorter.input.count = shorter.output.count = std::max<std::size_t>(call.input.count, 1) - 1;
    return group.all_reduce(shorter.input, shorter.output, call.op);
  };
  const Context contexts[] = {Context::from_environment()};
  const cli::Rig rig{cli::open_cpu(false)};
  const auto result = cli::run_sweep(contexts, rig, sweep);
  CHECK(result.rows.at(0).out_of_place.wrong == 3U);
  CHECK_THAT(cli::table_footer(result), mentions("Out of bounds values : 3 FAILED"));
}
