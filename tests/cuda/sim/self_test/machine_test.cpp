#include <cstdlib>
#include <cstring>
#include <thread>

#include "fixture.hpp"

namespace ringfold::test {
namespace {

int device_count() {
  int count = -1;
  OK(cudaGetDeviceCount(&count));
  return count;
}

cudaDeviceProp properties_of(int device) {
  cudaDeviceProp properties{};
  OK(cudaGetDeviceProperties(&properties, device));
  return properties;
}

std::string uuid_of(int device) { return {properties_of(device).uuid.bytes, sizeof(cudaUUID_t)}; }

int peer_attribute(cudaDeviceP2PAttr attribute, int from, int to) {
  int value = -1;
  OK(cudaDeviceGetP2PAttribute(&value, attribute, from, to));
  return value;
}

TEST_CASE("a machine is as it was described") {
  const sim::ScopedMachine machine(
      "devices=3,multiprocessors=5,threads_per_block=64,access:0:1=0,performance_rank=2,"
      "performance_rank:1:2=1,native_atomics:2:0=0");
  CHECK(device_count() == 3);
  CHECK(cudaSetDevice(3) == cudaErrorInvalidDevice);
  CHECK(properties_of(2).multiProcessorCount == 5);
  CHECK(properties_of(2).maxThreadsPerBlock == 64);
  CHECK(peer_attribute(cudaDevP2PAttrAccessSupported, 0, 1) == 0);
  CHECK(peer_attribute(cudaDevP2PAttrAccessSupported, 1, 0) == 1);
  CHECK(peer_attribute(cudaDevP2PAttrPerformanceRank, 1, 2) == 1);
  CHECK(peer_attribute(cudaDevP2PAttrPerformanceRank, 2, 1) == 2);
  CHECK(peer_attribute(cudaDevP2PAttrNativeAtomicSupported, 2, 0) == 0);
  CHECK(peer_attribute(cudaDevP2PAttrNativeAtomicSupported, 0, 2) == 1);
}

TEST_CASE("the environment describes the machine of a process that configures none") {
  const auto under = [](const char* text) {
    sim::reset();
    setenv("CUDASIM", text, 1);
  };
  check_survives("", [&] {
    under("devices=2,fail:cudaSetDevice:1=999");
    EXPECT(device_count() == 2);
    EXPECT(cudaSetDevice(0) == cudaErrorUnknown);
  });
  check_dies("\"device=2\" is not a setting", "", [&] {
    under("device=2");
    device_count();
  });
}

TEST_CASE("without a driver or a device, the count is left unwritten") {
  const bool has_driver = GENERATE(false, true);
  const sim::ScopedMachine machine(sim::Machine{.driver = has_driver, .devices = 0});
  int count = -1;
  CHECK(cudaGetDeviceCount(&count) == (has_driver ? 100 : 35));
  CHECK(count == -1);
  int version = -1;
  OK(cudaDriverGetVersion(&version));
  CHECK((version != 0) == has_driver);
}

TEST_CASE("CUDA_VISIBLE_DEVICES renumbers devices, which keep their UUIDs and paths") {
  check_survives("", [] {
    const std::string third = uuid_of(3);
    EXPECT(third != uuid_of(1));
    sim::configure("access:3:1=0");
    setenv("CUDA_VISIBLE_DEVICES", "3,1,9,2", 1);
    EXPECT(device_count() == 2);
    EXPECT(uuid_of(0) == third);
    EXPECT(peer_attribute(cudaDevP2PAttrAccessSupported, 0, 1) == 0);
    sim::reset();
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    EXPECT(cudaSetDevice(0) == cudaErrorNoDevice);
  });
}

TEST_CASE("a child forked after initialisation cannot use CUDA") {
  const sim::ScopedMachine machine;
  const auto child_gets = [](cudaError_t error) {
    return run_ranks(1, Ranks::processes, [=](int) { EXPECT(cudaSetDevice(0) == error); }).empty();
  };
  CHECK(child_gets(cudaSuccess));
  OK(cudaSetDevice(0));
  CHECK(child_gets(cudaErrorInitializationError));
  sim::reset();
  CHECK(child_gets(cudaSuccess));
}

TEST_CASE("an injected error strikes once, and is the thread's last error until read") {
  const sim::ScopedMachine machine;
  sim::fail_call("cudaMalloc", 2, cudaErrorMemoryAllocation, sim::Callers::this_thread);
  std::thread([] { device_ints(1); }).join();
  device_ints(1);
  void* memory = nullptr;
  CHECK(cudaMalloc(&memory, 4) == cudaErrorMemoryAllocation);
  device_ints(1);
  CHECK(cudaPeekAtLastError() == cudaErrorMemoryAllocation);
  CHECK(cudaGetErrorString(cudaGetLastError()) == std::string("out of memory"));
  CHECK(cudaGetLastError() == cudaSuccess);
  CHECK(sim::calls("cudaMalloc") == 4);
  CHECK(sim::calls("cudaMalloc", sim::Callers::this_thread) == 3);
  CHECK(sim::live_objects().device_allocations == 3);
}

TEST_CASE("counters tell launches from waits, and live objects show a leak") {
  const sim::ScopedMachine machine;
  int* value = device_ints(1);
  cudaStream_t stream = new_stream();
  cudaEvent_t event = new_event();
  load(Kernel::store);
  sim::Counters expected{.synchronizations = 2, .allocations = 1};
  CHECK(sim::counters() == expected);
  OK(launch(Kernel::store, {.to = value}, {}, stream));
  ++expected.launches;
  CHECK(sim::counters() == expected);
  OK(cudaStreamSynchronize(stream));
  ++expected.synchronizations;
  CHECK(sim::counters() == expected);

  CHECK(sim::live_objects() ==
        sim::LiveObjects{.device_allocations = 1, .streams = 1, .events = 1});
  OK(cudaFree(value));
  OK(cudaStreamDestroy(stream));
  OK(cudaEventDestroy(event));
  CHECK(sim::live_objects() == sim::LiveObjects{});
}

}  // namespace
}  // namespace ringfold::test
