// Device calls through the C ABI.

#include <algorithm>

#include "ringfold/ringfold.h"
#include "tests/cuda/collectives/device_job.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

constexpr int kRanks = 2;
using Values = std::vector<std::int32_t>;

void expect_status(ringfold_status status, ringfold_status wanted, std::string_view text,
                   int line) {
  const std::string error = ringfold_last_error();
  expect(status == wanted && error.find(text) != std::string::npos,
         std::string(ringfold_status_name(wanted)) + ", got " + ringfold_status_name(status) +
             ": " + error,
         __FILE__, line);
}
#define EXPECT_OK(...) expect_status((__VA_ARGS__), RINGFOLD_OK, "", __LINE__)
#define EXPECT_STATUS(wanted, text, ...) expect_status((__VA_ARGS__), wanted, text, __LINE__)

// A job of its own, beside the one that lends it memory and streams.
class Handles {
 public:
  explicit Handles(Gpu& gpu) {
    ringfold_options options = RINGFOLD_OPTIONS_INIT;
    options.interface_name = "lo";
    options.timeout_ms = std::chrono::milliseconds(kHang).count();
    ringfold_unique_id id{};
    if (gpu.rank == 0) EXPECT_OK(ringfold_unique_id_create(&options, &id));
    gpu.world.broadcast(id.bytes, 0);
    EXPECT_OK(ringfold_context_from_unique_id(&id, gpu.rank, gpu.ranks, &options, &context_));
    EXPECT_OK(ringfold_context_world(context_, &comm));
    on_device.on_device = 1;
    on_device.stream = gpu.stream;
  }
  Handles(const Handles&) = delete;
  Handles& operator=(const Handles&) = delete;
  ~Handles() {
    ringfold_comm_destroy(comm);
    ringfold_context_destroy(context_);
  }

  ringfold_comm comm = nullptr;
  ringfold_call_options on_device = RINGFOLD_CALL_OPTIONS_INIT;

 private:
  ringfold_context context_ = nullptr;
};

TEST_CASE("every call of the C ABI runs on a device") {
  check_device_job({.ranks = kRanks, .prepared = false}, [](Gpu& gpu) {
    Handles c(gpu);
    EXPECT_OK(ringfold_comm_prepare_device(c.comm, RINGFOLD_CURRENT_DEVICE));
    const Array input = gpu.take(2, DataType::int32);
    std::ranges::copy(gpu.rank == 0 ? Values{1, 2} : Values{10, 20},
                      input.as<std::int32_t>().begin());
    void* in = input.device.data;
    gpu.upload();

    // Each call has an output of its own, and states what it must hold on the two ranks.
    std::vector<std::pair<Array, Values>> outputs;
    const auto out = [&](const Values& on_first, const Values& on_second) {
      outputs.emplace_back(gpu.take(4, DataType::int32), gpu.rank == 0 ? on_first : on_second);
      return outputs.back().first.device.data;
    };
    constexpr ringfold_type kType = RINGFOLD_INT32;
    constexpr std::size_t kUneven[] = {0, 2};
    const std::size_t own = kUneven[gpu.rank];
    const std::size_t received[] = {own, own};
    const ringfold_call_options* on = &c.on_device;
    ringfold_call_options scaled = c.on_device;
    scaled.factor = 3 - gpu.rank;
    const int peer = 1 - gpu.rank;
    const ringfold_comm comm = c.comm;

    EXPECT_OK(ringfold_all_reduce(comm, in, out({23, 46}, {23, 46}), 2, kType,
                                  RINGFOLD_PREMULTIPLIED_SUM, &scaled, nullptr));
    EXPECT_OK(
        ringfold_reduce(comm, in, out({}, {10, 40}), 2, kType, RINGFOLD_PRODUCT, 1, on, nullptr));
    EXPECT_OK(ringfold_broadcast(comm, in, out({10, 20}, {10, 20}), 2, kType, 1, on, nullptr));
    EXPECT_OK(
        ringfold_reduce_scatter(comm, in, out({11}, {22}), 1, kType, RINGFOLD_SUM, on, nullptr));
    EXPECT_OK(ringfold_all_gather(comm, in, out({1, 10}, {1, 10}), 1, kType, on, nullptr));
    EXPECT_OK(ringfold_gather(comm, in, out({1, 2, 10, 20}, {}), 2, kType, 0, on, nullptr));
    EXPECT_OK(ringfold_scatter(comm, in, out({10}, {20}), 1, kType, 1, on, nullptr));
    EXPECT_OK(ringfold_all_to_all(comm, in, out({1, 10}, {2, 20}), 1, kType, on, nullptr));
    EXPECT_OK(ringfold_reduce_scatter_v(comm, in, out({}, {11, 22}), kUneven, kType, RINGFOLD_SUM,
                                        on, nullptr));
    EXPECT_OK(
        ringfold_all_gather_v(comm, in, out({10, 20}, {10, 20}), kUneven, kType, on, nullptr));
    EXPECT_OK(ringfold_gather_v(comm, in, out({10, 20}, {}), own, kUneven, kType, 0, on, nullptr));
    EXPECT_OK(ringfold_scatter_v(comm, in, out({}, {1, 2}), own, kUneven, kType, 0, on, nullptr));
    EXPECT_OK(ringfold_all_to_all_v(comm, in, out({}, {1, 2, 10, 20}), kUneven, received, kType, on,
                                    nullptr));
    EXPECT_OK(ringfold_barrier(comm, on, nullptr));
    EXPECT_OK(gpu.rank == 0
                  ? ringfold_send(comm, in, 2, kType, 1, 5, on, nullptr)
                  : ringfold_receive(comm, out({}, {1, 2}), 2, kType, 0, 5, nullptr, on, nullptr));
    const ringfold_message send{in, 2, kType, peer, 6};
    const ringfold_message receive{out({10, 20}, {1, 2}), 2, kType, peer, 6};
    EXPECT_OK(ringfold_exchange(comm, &send, 1, &receive, 1, on));

    gpu.drain();
    EXPECT_OK(ringfold_comm_check(comm));
    gpu.download();
    for (const auto& [array, values] : outputs) {
      EXPECT(std::ranges::equal(array.as<std::int32_t>().first(values.size()), values));
    }
    ringfold_statistics statistics = RINGFOLD_STATISTICS_INIT;
    EXPECT_OK(ringfold_comm_statistics(comm, &statistics));
    EXPECT(statistics.calls >= 17);
    gpu.meet();
  });
}

TEST_CASE("the C ABI reports a device call's errors") {
  check_device_job({.ranks = kRanks, .prepared = false}, [](Gpu& gpu) {
    constexpr ringfold_status kInvalid = RINGFOLD_ERROR_INVALID_ARGUMENT;
    Handles c(gpu);
    EXPECT_STATUS(kInvalid, "prepare_device", ringfold_barrier(c.comm, &c.on_device, nullptr));
    EXPECT_STATUS(kInvalid, "-5", ringfold_comm_prepare_device(c.comm, -5));
    EXPECT_STATUS(kInvalid, "", ringfold_comm_prepare_device(nullptr, 0));
    EXPECT_STATUS(kInvalid, "", ringfold_comm_check(nullptr));
    EXPECT_OK(ringfold_comm_prepare_device(c.comm, gpu.device));
    ringfold_request request = nullptr;
    EXPECT_STATUS(kInvalid, "device call", ringfold_barrier(c.comm, &c.on_device, &request));
    EXPECT(request == nullptr);

    // A null stream is the default one.
    c.on_device.stream = nullptr;
    if (gpu.rank == 0) EXPECT_OK(ringfold_barrier(c.comm, &c.on_device, nullptr));
    gpu.meet();
    if (gpu.rank == 1) EXPECT_OK(ringfold_comm_abort(c.comm, "from C"));
    EXPECT_CUDA(cudaStreamSynchronize(nullptr));
    EXPECT_STATUS(RINGFOLD_ERROR_ABORTED, "from C", ringfold_comm_check(c.comm));
    EXPECT(ringfold_last_error_culprit() == 1);
    gpu.meet();
  });
}

}  // namespace
}  // namespace ringfold::test
