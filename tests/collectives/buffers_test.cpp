// Sizes and buffers at their extremes, and arguments that are refused.

#include <algorithm>
#include <cstring>
#include <numeric>

#include "tests/collectives/layouts.hpp"
#include "tests/collectives/trial.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::invalid_argument;

// Calls visit(part, period) for each stretch of a buffer that repeats `period`.
template <typename Visit>
void by_periods(std::span<std::uint8_t> data, std::size_t first, unsigned factor, Visit visit) {
  std::vector<std::uint8_t> period(65521);
  for (std::size_t i = 0; i < period.size(); ++i) {
    period[i] = static_cast<std::uint8_t>((first + i) % period.size() * factor);
  }
  for (std::size_t at = 0; at < data.size(); at += period.size()) {
    visit(&data[at], period.data(), std::min(period.size(), data.size() - at));
  }
}

void fill(std::span<std::uint8_t> data, unsigned factor) {
  by_periods(data, 0, factor,
             [](auto* to, auto* from, auto bytes) { std::memcpy(to, from, bytes); });
}

void expect_filled(std::span<std::uint8_t> data, std::size_t first, unsigned factor) {
  by_periods(data, first, factor,
             [](auto* a, auto* b, auto bytes) { EXPECT(std::memcmp(a, b, bytes) == 0); });
}

TEST_CASE("shares may add up to more than 31 bits", "[unsanitized]") {
  const Options options{.transport = tested_module() != nullptr ? tested_module() : "auto"};
  check_job(2, options, [](Communicator& world) {
    constexpr std::size_t kShare = (std::size_t{1} << 30) + 8;
    const std::size_t counts[] = {kShare, kShare};
    const std::unique_ptr<std::uint8_t[]> memory(new std::uint8_t[2 * kShare]);
    const std::span all(memory.get(), 2 * kShare);
    const std::span own = all.subspan(world.rank() * kShare, kShare);
    fill(all, 1 + 2 * world.rank());
    EXPECT(world.reduce_scatter_v(all, own, counts).sent_bytes == kShare);
    expect_filled(own, world.rank() * kShare, 4);
  });
}

TEST_CASE("a broadcast may exceed 2 GiB on each transport", "[unsanitized]") {
  const std::string transport = GENERATE(as<std::string>{}, "shm", network_transport());
  if (transport == "shm" && tested_module() != nullptr) return;
  check_job(2, {.transport = transport}, [](Communicator& world) {
    constexpr std::size_t kBytes = (std::size_t{1} << 31) + 1;
    const std::unique_ptr<std::uint8_t[]> memory(new std::uint8_t[kBytes]);
    const std::span data(memory.get(), kBytes);
    if (world.rank() == 1) fill(data, 3);
    world.broadcast(data, 1);
    expect_filled(data, 0, 3);
  });
}

TEST_CASE("every collective takes no elements at a null pointer, and stays in step") {
  check_layout(2, GENERATE(from_range(one_host_layouts())), [](Communicator& world) {
    for (const Form& form : kForms) {
      for (const std::string& algorithm : algorithms_for(form.collective)) {
        EXPECT(Trial({form, algorithm, 0}, {}, world).run().sent_bytes == 0);
        check_sum(world, 3);
      }
    }
    const std::size_t counts[2][2] = {{2, 0}, {1, 1}};
    const std::size_t received[2][2] = {{2, 1}, {0, 1}};
    const int rank = world.rank();
    const std::vector<int> input{10 * rank + 1, 10 * rank + 2};
    std::vector<int> output(rank == 0 ? 3 : 1);
    world.all_to_all_v(input, output, counts[rank], received[rank]);
    EXPECT(output == (rank == 0 ? std::vector{1, 2, 11} : std::vector{12}));
  });
}

TEST_CASE("counts too small to give each rank a piece are exact, in place and not") {
  const int size = GENERATE(3, 5);
  check_layout(size, all_layouts()[GENERATE(0, 4)], [&](Communicator& world) {
    for (const Form& form : kForms) {
      for (const std::string& algorithm : algorithms_for(form.collective)) {
        for (int count = 1; count <= size + 1; ++count) {
          const Spec spec{form, algorithm, static_cast<std::size_t>(count)};
          for (const bool in_place : {false, true}) Trial(spec, {in_place}, world).run();
        }
      }
    }
  });
}

// A buffer is always contiguous, so a view with a stride cannot even be passed.
TEST_CASE("a row of a matrix is moved with its neighbours untouched") {
  check_job(2, {}, [](Communicator& world) {
    std::vector<int> matrix(12);
    std::iota(matrix.begin(), matrix.end(), 100 * world.rank());
    std::vector<int> expected = matrix;
    std::iota(expected.begin() + 4, expected.begin() + 8, 104);
    world.broadcast(std::span(matrix).subspan(4, 4), 1);
    EXPECT(matrix == expected);
  });
}

TEST_CASE("buffers may be shifted by any number of bytes, differently on each rank") {
  check_layout(2, GENERATE(from_range(one_host_layouts())), [](Communicator& world) {
    for (std::size_t shift = 0; shift < 64; ++shift) {
      const std::size_t own = world.rank() == 0 ? shift : (7 * shift + 3) % 64;
      const DataType type = kDataTypes[shift % std::size(kDataTypes)];
      const auto bytes = static_cast<std::uint32_t>(size_of(type));
      for (const Form& form : std::span(kForms).first(4)) {
        const Spec spec{form, "auto", shift % 8 == 0 ? 40001 : 2 * shift + 129, type, bytes};
        Trial(spec, {shift % 3 == 0, own, 63 - own}, world).run();
      }
    }
  });
}

TEST_CASE("buffers that overlap in any way but in place are refused") {
  check_job(3, {}, [](Communicator& world) {
    std::vector<int> memory(16, 1);
    const auto at = [&](std::size_t first, std::size_t count) {
      return std::span(memory).subspan(first, count);
    };
    const auto refused = [](const std::function<void()>& call) {
      expect_error(kInvalid, "overlap", call);
    };
    const int rank = world.rank();
    const std::size_t next_share = std::size_t{2} * ((rank + 1) % 3);
    std::size_t sent[] = {2, 2, 2};
    std::size_t received[] = {2, 2, 2};
    ++sent[(rank + 1) % 3], --sent[(rank + 2) % 3];
    refused([&] { world.all_reduce(at(0, 6), at(5, 6)); });
    refused([&] { world.reduce(at(1, 6), at(0, 6), Op::sum, rank); });
    refused([&] { world.broadcast(at(0, 6), at(1, 6), rank); });
    refused([&] { world.reduce_scatter(at(0, 6), at(next_share, 2)); });
    refused([&] { world.all_gather(at(next_share, 2), at(0, 6)); });
    refused([&] { world.gather(at(next_share, 2), at(0, 6), rank); });
    refused([&] { world.scatter(at(0, 6), at(next_share, 2), rank); });
    refused([&] { world.all_to_all(at(0, 6), at(2, 6)); });
    refused([&] { world.all_to_all_v(at(0, 6), at(0, 6), sent, received); });
    EXPECT(memory == std::vector(16, 1));
    world.all_gather(at(0, 2), at(2, 6));
  });
}

TEST_CASE("a bad argument of any call is refused by name, and the group goes on") {
  check_job(2, {}, [](Communicator& world) {
    std::vector<int> two(2);
    std::vector<int> three(3);
    std::vector<int> four(4);
    const int rank = world.rank();
    const std::size_t even[] = {2, 2};
    const std::size_t too_many[] = {2, 3};
    const std::size_t one_entry[] = {4};
    const std::size_t wrapping[] = {SIZE_MAX, 5};
    const Buffer huge(two.data(), SIZE_MAX / 2, DataType::int32);
    const Buffer huge_share(two.data(), std::size_t{1} << 53, DataType::int32);
    const Buffer opaque(two.data(), 1, DataType::opaque, 3);
    const std::pair<const char*, std::function<void()>> cases[] = {
        {"counts add up to 5", [&] { world.reduce_scatter_v(four, two, too_many); }},
        {"counts add up to 5", [&] { (void)world.all_gather_v_async(two, four, too_many); }},
        {"counts add up to 5", [&] { world.gather_v(two, four, too_many, rank); }},
        {"counts have 1 entries", [&] { world.scatter_v(four, two, one_entry, rank); }},
        {"counts overflows", [&] { world.all_gather_v(two, four, wrapping); }},
        {"input_counts", [&] { world.all_to_all_v(three, four, even, even); }},
        {"output_counts", [&] { world.all_to_all_v(four, three, even, even); }},
        {"input has 3 elements", [&] { world.reduce_scatter(three, two); }},
        {"output has 3 elements", [&] { world.all_gather(two, three); }},
        {"3 in the output", [&] { world.reduce_scatter(four, three); }},
        {"root is 2", [&] { world.broadcast(two, 2); }},
        {"root is -1", [&] { world.reduce(two, two, Op::sum, -1); }},
        {"root is 2", [&] { (void)world.gather_async(two, four, 2); }},
        {"root is 2", [&] { world.scatter(four, two, 2); }},
        {"input's count", [&] { world.broadcast(huge, rank); }},
        {"output's count", [&] { world.all_gather(two, huge); }},
        {"overflows", [&] { world.gather(huge_share, {}, 1 - rank); }},
        {"data's count", [&] { world.send(huge, 0); }},
        {"data is null",
         [&] {
           world.receive({nullptr, 1, DataType::int8}, 0);
         }},
        {"can only be copied", [&] { world.all_reduce(opaque); }},
        {"factor is 0.5", [&] { world.all_reduce(two, premultiplied_sum(0.5)); }},
        {"algorithm \"tree\" for gather",
         [&] { world.gather(two, four, 0, {.algorithm = "tree"}); }},
        {"destination is 2", [&] { world.send(two, 2); }},
        {"destination is -1", [&] { (void)world.send_async(two, kAnySource); }},
        {"source is -2", [&] { world.receive(two, -2); }},
        {"tag is -1", [&] { world.send(two, 0, kAnyTag); }},
        {"tag is -2", [&] { world.receive(two, 0, -2); }},
        {"timeout is 0", [&] { world.receive(two, 0, 0, {.timeout = 0ms}); }},
        {"color is -2", [&] { world.split(-2); }}};
    for (const auto& [text, call] : cases) {
      expect_error(kInvalid, text, call);
      check_sum(world, 5);
    }
  });
}

TEST_CASE("a communicator that was destroyed refuses every kind of call") {
  check_job(1, {}, [](Communicator& world) {
    Communicator gone = world.duplicate();
    gone = {};
    int data[1] = {};
    const std::function<void()> calls[] = {
        [&] { gone.barrier(); },        [&] { (void)gone.broadcast_async(data, 0); },
        [&] { gone.send(data, 0); },    [&] { (void)gone.receive_async(data, 0); },
        [&] { gone.receive(data, 0); }, [&] { gone.duplicate(); }};
    for (const auto& call : calls) expect_error(kInvalid, "the communicator", call);
  });
}

}  // namespace
}  // namespace ringfold::test
