#include <cmath>
#include <cstring>

#include "ringfold/train.hpp"
#include "tests/cuda/collectives/device_job.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/reference.hpp"

namespace ringfold::test {
namespace {

using namespace train;

constexpr std::size_t kCounts[] = {700, 3, 1500, 64};
constexpr std::size_t kTotal = 2267;

void compare_with_host(Gpu& gpu, DataType type, Combine combine) {
  const Array gradients = gpu.take(kTotal, type);
  const Array computed = gpu.take(kTotal, type);
  std::vector<std::byte> expected(gradients.bytes());
  GradientSync host(gpu.world, {expected.data(), kTotal, type}, kCounts, {combine});
  GradientSync device(gpu.world, gradients.device, kCounts, {combine, 2048, gpu.stream});
  for (int step = 0; step < 2; ++step) {
    for (std::size_t i = 0; i < kTotal; ++i) {
      set_value(type, computed.host, i, static_cast<double>(i % 97 + step) / (3 + gpu.rank));
    }
    std::memcpy(expected.data(), computed.host, expected.size());
    EXPECT(host.begin(1 + 2.0 * gpu.rank) == 9);
    host.finish();

    // Each gradient is written by the stream, and only just before it is needed.
    EXPECT(device.begin(1 + 2.0 * gpu.rank) == 9);
    std::size_t end = gradients.bytes();
    for (std::size_t index = std::size(kCounts); index-- > 0;) {
      const std::size_t bytes = kCounts[index] * size_of(type);
      end -= bytes;
      EXPECT_CUDA(cudaMemcpyAsync(static_cast<std::byte*>(gradients.device.data) + end,
                                  computed.host + end, bytes, cudaMemcpyHostToDevice, gpu.stream));
      device.ready(index);
    }
    device.finish();
    gpu.drain();
    gpu.world.check();
    gpu.download();
    EXPECT(!first_difference(type, gradients.host, expected.data(), kTotal));
    const double sum = (96.0 + step) * (1.0 / 3 + 1.0 / 4 + 1.0 / 5);
    const double mean = combine == Combine::sum ? sum : sum / 9;
    EXPECT(std::abs(value_at(type, gradients.host, 96) / mean - 1) < 0.01);
  }
}

TEST_CASE("gradients on a device get the bits of those on the host") {
  check_device_job({.ranks = 3, .path = each_path(), .options = {.reproducible = true}},
                   [](Gpu& gpu) {
                     compare_with_host(gpu, DataType::float32, Combine::average);
                     compare_with_host(gpu, DataType::bfloat16, Combine::average);
                     compare_with_host(gpu, DataType::float16, Combine::sum);
                   });
}

}  // namespace
}  // namespace ringfold::test
