// Types and operations, and the bits and bytes of device calls beside those of host calls.

#include <fmt/core.h>

#include <algorithm>

#include "tests/collectives/layouts.hpp"
#include "tests/cuda/collectives/device_job.hpp"
#include "tests/cuda/collectives/device_trial.hpp"
#include "tests/cuda/collectives/platform.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/reference.hpp"

namespace ringfold::test {
namespace {

constexpr DataType kFloats[] = {DataType::float16, DataType::bfloat16, DataType::float32,
                                DataType::float64};

// A reduction of values whose order matters, on the device and on the host. Returns the result.
Bytes expect_same_bits(Gpu& gpu, Kind kind, std::string_view algorithm, DataType type, Op op,
                       std::size_t share) {
  const std::size_t count = share * gpu.ranks;
  const Array input = gpu.take(count, type);
  const Array output = gpu.take(kind == Kind::reduce_scatter ? share : count, type);
  fill_extreme(type, input.host, count, seed() + gpu.rank);
  std::ranges::fill(output.as<std::byte>(), std::byte{0});
  Bytes on_host(output.bytes());

  const Reduction reduction = op == Op::premultiplied_sum ? premultiplied_sum(0.3 + gpu.rank) : op;
  const auto call = [&](const ConstBuffer& from, const Buffer& to, const CallOptions& options) {
    if (kind == Kind::all_reduce) return gpu.world.all_reduce(from, to, reduction, options);
    if (kind == Kind::reduce) return gpu.world.reduce(from, to, reduction, 1, options);
    return gpu.world.reduce_scatter(from, to, reduction, options);
  };
  call({input.host, count, type}, {on_host.data(), output.device.count, type},
       {.algorithm = algorithm});
  gpu.upload();
  call_and_check(gpu, gpu.world,
                 [&] { call(input.device, output.device, gpu.on_stream(algorithm)); });
  gpu.download();
  expect(std::ranges::equal(on_host, output.as<std::byte>()),
         fmt::format("the host's bits from {} by {}: {} of {} {}",
                     kForms[static_cast<int>(kind)].collective, algorithm, to_string(op), count,
                     to_string(type)),
         __FILE__, __LINE__);
  gpu.clear();
  return on_host;
}

// What this rank has sent in one device call, and the bound.
Statistics traffic_of(Gpu& gpu, const Spec& spec) {
  const Statistics before = gpu.world.statistics();
  check_call(gpu, spec);
  const Statistics after = gpu.world.statistics();
  EXPECT(after.calls == before.calls + 1);
  return {1, after.sent_bytes - before.sent_bytes, after.bound_bytes - before.bound_bytes};
}

TEST_CASE("device reductions honour every operation on every type") {
  check_device_job({.ranks = GENERATE(1, 3)}, [](Gpu& gpu) {
    Random shared(seed());
    Random own(seed() + 1 + gpu.rank);
    Batch batch(gpu);
    for (const DataType type : kDataTypes) {
      for (const Op op : kOps) {
        for (int round = 0; round < (long_run() ? 12 : kSanitized ? 1 : 3); ++round) {
          if (!supports(type, op)) continue;
          const Form& form = kForms[shared() % 4];
          const std::vector<std::string> algorithms = algorithms_for(form.collective);
          batch.add(
              {form, algorithms[shared() % algorithms.size()], shared() % 2 == 0 ? 13U : 1501U,
               type, static_cast<std::uint32_t>(size_of(type)), op, gpu.ranks - 1, shared()},
              random_placing(own));
        }
      }
    }
    batch.run();
  });
}

TEST_CASE("in reproducible mode a device gives the host's bits") {
  const Job job{.ranks = 5, .path = each_path(), .options = {.reproducible = true}};
  check_device_job(job, [&](Gpu& gpu) {
    Random shared(seed() + job.path.name.size());
    for (const DataType type : kFloats) {
      for (const Op op : kOps) {
        for (const Kind kind : {Kind::all_reduce, Kind::reduce, Kind::reduce_scatter}) {
          if (!supports(type, op)) continue;
          if (!long_run() && shared() % (kSanitized ? 6 : 2) != 0) continue;
          expect_same_bits(gpu, kind, "auto", type, op, shared() % 2 == 0 ? 9 : 2001);
        }
      }
      expect_same_bits(gpu, Kind::all_reduce, "auto", type, Op::sum, 2001);
    }
  });
}

TEST_CASE("a forced algorithm gives the host's bits, which are not those of every other") {
  const Job job{.ranks = 5, .path = each_path(), .bytes = 8 * lap_bytes()};
  check_device_job(job, [](Gpu& gpu) {
    Random shared(seed());
    for (const Form& form : std::span(kForms).first(3)) {
      for (const std::string& algorithm : algorithms_for(form.collective)) {
        if (algorithm == "auto") continue;
        // Several slices on the device, which are not the host's.
        const std::size_t share = shared() % 3 == 0 ? lap_bytes() / 16 + 3 : 101;
        expect_same_bits(gpu, form.kind, algorithm, kFloats[shared() % 4],
                         shared() % 2 == 0 ? Op::sum : Op::average, share);
      }
    }
    const auto sum_by = [&](std::string_view algorithm) {
      return expect_same_bits(gpu, Kind::all_reduce, algorithm, DataType::float32, Op::sum, 101);
    };
    const Bytes by_ring = sum_by("ring");
    EXPECT(by_ring != sum_by("one_shot"));
  });
}

TEST_CASE("a forced algorithm sends the bytes that it sends on the host") {
  check_device_job({.ranks = 3, .path = each_path()}, [](Gpu& gpu) {
    Random shared(seed());
    for (const Form& form : kForms) {
      for (const std::string& algorithm : algorithms_for(form.collective)) {
        if (algorithm == "auto") continue;
        Spec spec = bounded_spec(form, gpu.ranks, 100'000, shared);
        spec.algorithm = algorithm;
        Trial on_host(spec, {}, gpu.world);
        const CallReport host = on_host.run();
        const Statistics device = traffic_of(gpu, spec);
        expect(
            device.sent_bytes == host.sent_bytes && device.bound_bytes == host.bound_bytes,
            fmt::format("{}: {} bytes of a bound of {}, got {} of {}", on_host.describe(),
                        host.sent_bytes, host.bound_bytes, device.sent_bytes, device.bound_bytes),
            __FILE__, __LINE__);
      }
    }
  });
}

TEST_CASE("a device all-reduce sends exactly 2(N-1)/N of the buffer") {
  const int ranks = GENERATE(2, 3, 8);
  const Path path = ranks == 2 ? kProxy : ranks == 3 ? kHostStaging : kPeerAccess;
  check_device_job({.ranks = ranks, .path = path}, [&](Gpu& gpu) {
    for (const char* algorithm : {"ring", "two_shot", "circulant"}) {
      for (const std::size_t share : {1, 5001}) {
        const Statistics traffic = traffic_of(gpu, sum_spec(share * ranks, algorithm));
        EXPECT(traffic.sent_bytes == 2 * (ranks - 1) * share * sizeof(std::int32_t));
        EXPECT(traffic.bound_bytes == traffic.sent_bytes);
      }
    }
  });
}

}  // namespace
}  // namespace ringfold::test
