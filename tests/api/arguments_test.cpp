// Calls that are refused.

#include <array>
#include <limits>

#include "tests/api/checks.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

struct BadCall {
  std::string_view cause;
  ConstBuffer input;
  Buffer output;
  Op op = Op::sum;
  CallOptions options;
};

void expect_refusal(Communicator& world, const BadCall& call) {
  expect_error(ErrorCode::invalid_argument, call.cause,
               [&] { world.all_reduce(call.input, call.output, call.op, call.options); });
  expect_error(ErrorCode::invalid_argument, call.cause, [&] {
    static_cast<void>(world.all_reduce_async(call.input, call.output, call.op, call.options));
  });
}

TEST_CASE("a bad argument is refused by name, moves no data and leaves the group usable") {
  check_job(GENERATE(1, 2), {}, [](Communicator& world) {
    constexpr DataType kInt = DataType::int32;
    std::vector<std::int32_t> memory(16, 5);
    auto* bytes = reinterpret_cast<std::byte*>(memory.data());
    const Buffer low(bytes, 8, kInt);
    const Buffer high(bytes + 32, 8, kInt);
    const Buffer null(nullptr, 8, kInt);
    const Buffer untyped(bytes, 8, static_cast<DataType>(99));
    const Buffer endless(bytes, std::numeric_limits<std::size_t>::max() / 4 + 2, kInt);
    const BadCall calls[] = {
        {"the input is null", null, high},
        {"the output is null", low, null},
        {"is null", null, null},
        {"overlap", low, {bytes + 1, 8, kInt}},
        {"overlap", low, {bytes + 31, 8, kInt}},
        {"overlap", high, {bytes + 4, 8, kInt}},
        {"8 elements but the output has 7", low, {high.data, 7, kInt}},
        {"int32 but the output is float32", low, {high.data, 8, DataType::float32}},
        {"type, 99, is not a data type", untyped, untyped},
        {"99 is not an operation", low, high, static_cast<Op>(99)},
        {"more than any memory", endless, endless},
        {"\"spiral\" for all_reduce: use auto, ", low, high, Op::sum, {.algorithm = "spiral"}},
        {"timeout", low, high, Op::sum, {.timeout = 0ms}},
        {"timeout", low, high, Op::sum, {.timeout = -1ms}},
    };
    for (const BadCall& call : calls) {
      expect_refusal(world, call);
      EXPECT(memory == std::vector<std::int32_t>(16, 5));
      check_sum(world, 3);
    }
    world.all_reduce(low, high);
    EXPECT(memory.front() == 5 && memory.back() == 5 * world.size());
  });
}

TEST_CASE("an operation that does not fit the type is refused, even for no elements") {
  check_job(1, {}, [](Communicator& world) {
    int refused = 0;
    for (const DataType type : kDataTypes) {
      for (const Op op : kOps) {
        if (supports(type, op)) continue;
        const Buffer empty(nullptr, 0, type);
        expect_refusal(world, {to_string(type), empty, empty, op});
        expect_refusal(world, {to_string(op), empty, empty, op});
        ++refused;
      }
    }
    // The average of eight integer types, four operations on four floating-point types, and three
    // on bool.
    EXPECT(refused == 8 + 4 * 4 + 3);
  });
}

TEST_CASE("an empty call takes null buffers and keeps the ranks in step") {
  const std::vector<std::string> algorithms = all_algorithms();
  check_job(3, {.transport = GENERATE("shm", "tcp")}, [&](Communicator& world) {
    for (const std::string& algorithm : algorithms) {
      const Buffer empty(nullptr, 0, DataType::float32);
      EXPECT(world.all_reduce(empty, Op::average, {.algorithm = algorithm}).sent_bytes == 0);
      check_sum(world, 4, {.algorithm = algorithm});
    }
  });
}

TEST_CASE("arrays, vectors and spans convert to buffers of their type") {
  check_job(2, {}, [](Communicator& world) {
    const std::array<double, 2> input{1.5, -2};
    double output[2]{};
    world.all_reduce(input, output);
    EXPECT(output[0] == 3 && output[1] == -4);

    std::vector<std::int16_t> values{1, static_cast<std::int16_t>(-world.rank()), 3};
    world.all_reduce(std::span(values).subspan(1), Op::min);
    EXPECT(values == std::vector<std::int16_t>{1, -1, 3});
  });
}

TEST_CASE("an empty communicator refuses every call") {
  Communicator none;
  std::vector<float> data(1);
  CHECK_THROWS_WITH(none.rank(), mentions("empty"));
  CHECK_THROWS_WITH(none.size(), mentions("empty"));
  CHECK_THROWS_WITH(none.statistics(), mentions("empty"));
  CHECK_THROWS_WITH(none.abort(), mentions("empty"));
  CHECK_THROWS_WITH(none.all_reduce(data), mentions("empty"));
  CHECK_THROWS_WITH(none.all_reduce_async(data), mentions("empty"));
}

}  // namespace
}  // namespace ringfold::test
