// Counts at the edges of the protocols, and buffers at any address.

#include <algorithm>

#include "tests/collectives/layouts.hpp"
#include "tests/cuda/collectives/device_job.hpp"
#include "tests/cuda/collectives/device_trial.hpp"
#include "tests/cuda/collectives/platform.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

// A share of the cases, which the seed chooses; all of them in a long run.
bool sampled(Random& shared, unsigned one_in) { return long_run() || shared() % one_in == 0; }

TEST_CASE("a device call may have no elements, one, or fewer than there are ranks") {
  check_device_job({.ranks = 4, .path = each_path()}, [](Gpu& gpu) {
    Random shared(seed());
    Random own(seed() + 1 + gpu.rank);
    Batch batch(gpu);
    for (const Form& form : kForms) {
      for (const std::string& algorithm : algorithms_for(form.collective)) {
        for (const std::size_t count : {0, 1, 3}) {
          if (!sampled(shared, kSanitized ? 3 : 1)) continue;
          batch.add({.form = form, .algorithm = algorithm, .count = count, .seed = shared()},
                    random_placing(own));
        }
      }
    }
    batch.run();
  });
}

// The limits of the protocols are powers of two.
TEST_CASE("sizes on and beside each boundary of the protocols and slices are right") {
  check_device_job({.ranks = 2, .path = each_path(), .bytes = 8 * lap_bytes()}, [](Gpu& gpu) {
    Random shared(seed());
    Random own(seed() + 1 + gpu.rank);
    Batch batch(gpu);
    for (std::size_t edge = 4; edge <= lap_bytes(); edge *= 2) {
      for (const std::size_t bytes : {edge - 1, edge, edge + 1}) {
        batch.add({kForms[0], "one_shot", bytes, DataType::uint8, 1, Op::sum, 0, shared()},
                  random_placing(own));
        // The same size for each of the two ranks' blocks.
        if (!sampled(shared, kSanitized ? 3 : 1)) continue;
        batch.add({kForms[0], "ring", 2 * bytes, DataType::uint8, 1, Op::sum, 0, shared()},
                  random_placing(own));
      }
    }
    batch.run();
  });
}

TEST_CASE("calls that lap the slots several times are right under every algorithm") {
  const Job job{.ranks = 3, .path = each_path(), .bytes = 20 * lap_bytes()};
  check_device_job(job, [&](Gpu& gpu) {
    Random shared(seed() + job.path.name.size());
    Batch batch(gpu);
    for (const Form& form : kForms) {
      for (const std::string& algorithm : algorithms_for(form.collective)) {
        if (algorithm == "auto" || form.kind == Kind::barrier) continue;
        if (!sampled(shared, kSanitized ? 6 : form.kind == Kind::all_reduce ? 1 : 3)) continue;
        const bool whole = form.kind == Kind::all_reduce || form.kind == Kind::reduce;
        const std::size_t count = (whole ? 7 : 3) * lap_bytes() / 4 + shared() % 1000;
        batch.add({form, algorithm, count, DataType::int32, 4, Op::sum, 1, shared()},
                  {.in_place = shared() % 2 == 0});
      }
    }
    batch.run();
  });
}

TEST_CASE("a small call that follows a large one in the same slots reads nothing stale") {
  check_device_job({.ranks = 2, .path = each_path(), .bytes = 8 * lap_bytes()}, [](Gpu& gpu) {
    Random shared(seed());
    Batch batch(gpu);
    for (int call = 0; call < (kSanitized ? 40 : 200); ++call) {
      const std::size_t most = call % 5 == 0 ? lap_bytes() / 16 : 64;
      batch.add(sum_spec(shared() % most, "one_shot", call));
    }
    batch.run();
  });
}

TEST_CASE("device buffers may have any alignment, and their neighbours are left alone") {
  check_device_job({.ranks = 3}, [](Gpu& gpu) {
    Random shared(seed());
    Batch batch(gpu);
    for (std::size_t shift = 0; shift < 16; ++shift) {
      for (const Form& form : kForms) {
        if (!sampled(shared, kSanitized ? 6 : 2)) continue;
        const std::vector<std::string> algorithms = algorithms_for(form.collective);
        Spec spec = bounded_spec(form, gpu.ranks, 20'000, shared);
        spec.algorithm = algorithms[shared() % algorithms.size()];
        const std::size_t own = (shift + 5 * gpu.rank) % 16;
        batch.add(spec, {shift % 3 == 0, own, shift % 2 == 0 ? own : 15 - own});
      }
    }
    batch.run();
  });
}

// Guard bytes show a stray store. A stray load takes a memory checker, and an allocation's end.
TEST_CASE("a buffer may fill its allocation to the last byte, or be pinned host memory") {
  check_device_job({.ranks = 2, .path = each_path()}, [](Gpu& gpu) {
    constexpr std::size_t kSizes[] = {1, 3, 61, 20'001};
    std::vector<void*> exact;
    for (const std::size_t bytes : kSizes) EXPECT_CUDA(cudaMalloc(&exact.emplace_back(), bytes));
    gpu.meet();
    for (std::size_t i = 0; i < exact.size(); ++i) {
      const Buffer data(exact[i], kSizes[i], DataType::uint8);
      const std::span<std::uint8_t> pinned = gpu.take(kSizes[i]).as<std::uint8_t>();
      std::ranges::fill(pinned, gpu.rank + 1);
      call_and_check(gpu, gpu.world, [&] {
        gpu.world.all_reduce(pinned, data, Op::sum, gpu.on_stream("one_shot"));
        gpu.world.all_reduce(data, Op::sum, gpu.on_stream("ring"));
        gpu.world.all_reduce(data, pinned, Op::sum, gpu.on_stream("two_shot"));
      });
      EXPECT(std::ranges::all_of(pinned, [](std::uint8_t sum) { return sum == 12; }));
    }
    gpu.meet();
    for (void* memory : exact) EXPECT_CUDA(cudaFree(memory));
  });
}

TEST_CASE("opaque elements may be larger than a slot") {
  check_device_job({.ranks = 3, .bytes = 8 * lap_bytes()}, [](Gpu& gpu) {
    const auto bytes = static_cast<std::uint32_t>(slot_bytes() + 5);
    Batch batch(gpu);
    batch.add({kForms[4], "ring", 2, DataType::opaque, bytes, Op::sum, 1, seed()});
    batch.add({kForms[5], "circulant", 1, DataType::opaque, bytes, Op::sum, 0, seed()});
    batch.run();
  });
}

}  // namespace
}  // namespace ringfold::test
