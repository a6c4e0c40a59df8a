#include <array>
#include <cstdint>

#include "fixture.hpp"

namespace ringfold::test {
namespace {

int peek(const int* at) { return *static_cast<const volatile int*>(at); }

cudaPointerAttributes attributes_of(const void* pointer) {
  cudaPointerAttributes attributes{};
  OK(cudaPointerGetAttributes(&attributes, pointer));
  return attributes;
}

TEST_CASE("fresh memory holds junk, is aligned, and runs out") {
  const sim::ScopedMachine machine("memory=1000");
  int* values = device_ints(200);
  CHECK(reinterpret_cast<std::uintptr_t>(values) % 256 == 0);
  CHECK(download(values, 200) == std::vector(200, static_cast<int>(0xA5A5A5A5)));
  std::size_t free = 0;
  OK(cudaMemGetInfo(&free, nullptr));
  CHECK(free == 200);
  void* more = nullptr;
  CHECK(cudaMalloc(&more, 201) == cudaErrorMemoryAllocation);
  CHECK(cudaFree(values + 1) == cudaErrorInvalidValue);
  OK(cudaFree(values));
  CHECK(cudaFree(values) == cudaErrorInvalidValue);
  OK(cudaMalloc(&more, 1000));
}

TEST_CASE("the host cannot touch device memory") {
  const auto read_result = [] {
    int* value = device_ints(1);
    OK(launch(Kernel::store, {.to = value, .value = 3}));
    OK(cudaDeviceSynchronize());
    EXPECT(peek(value) == 3);
  };
  check_dies(kFault, "", read_result);
  check_survives("protect_memory=0", read_result);
  check_dies(kFault, "", [] { peek(device_ints(1)); });
  check_dies(kFault, "", [] { peek(zeroed_device_ints(1)); });
}

TEST_CASE("a write past the end of an allocation is caught") {
  const auto store_at = [](int count, int index) {
    int* values = device_ints(count);
    OK(launch(Kernel::store, {.to = values + index}));
    OK(cudaFree(values));
  };
  check_survives("", [&] { store_at(10, 9); });
  check_dies(kFault, "", [&] { store_at(64, 64); });
  check_dies(kSanitized && !kThreadSanitizer ? "use-after-poison" : "past the end", "",
             [&] { store_at(10, 10); });
}

TEST_CASE("a copy must fit its allocations and name its direction") {
  const sim::ScopedMachine machine;
  int* values = device_ints(4);
  std::array<int, 8> host{};
  CHECK(cudaMemcpy(values + 1, host.data(), 16, cudaMemcpyDefault) == cudaErrorInvalidValue);
  CHECK(cudaMemcpy(values, host.data(), 16, cudaMemcpyDeviceToHost) == cudaErrorInvalidValue);
  CHECK(cudaMemset(host.data(), 0, 16) == cudaErrorInvalidValue);
  CHECK(cudaMemcpy(values, host.data(), 16, cudaMemcpyDefault) == cudaSuccess);
}

TEST_CASE("a pointer tells what kind of memory it is") {
  const sim::ScopedMachine machine;
  OK(cudaSetDevice(2));
  const int* on_device = device_ints(4);
  CHECK(attributes_of(on_device + 3).type == cudaMemoryTypeDevice);
  CHECK(attributes_of(on_device + 3).device == 2);
  CHECK(attributes_of(zeroed_pinned_ints(1)).type == cudaMemoryTypeHost);
  CHECK(attributes_of(&on_device).type == cudaMemoryTypeUnregistered);
  void* managed = nullptr;
  OK(cudaMallocManaged(&managed, 4));
  CHECK(attributes_of(managed).type == cudaMemoryTypeManaged);
}

TEST_CASE("host memory is registered once, and then has a device pointer") {
  const sim::ScopedMachine machine;
  std::array<int, 8> host{};
  void* mapped = nullptr;
  CHECK(cudaHostGetDevicePointer(&mapped, host.data(), 0) == cudaErrorInvalidValue);
  OK(cudaHostRegister(&host[4], 16, cudaHostRegisterMapped));
  CHECK(cudaHostRegister(host.data(), 20, 0) == cudaErrorHostMemoryAlreadyRegistered);
  OK(cudaHostGetDevicePointer(&mapped, &host[5], 0));
  OK(launch(Kernel::store, {.to = static_cast<int*>(mapped), .value = 9}));
  OK(cudaDeviceSynchronize());
  CHECK(host[5] == 9);
  OK(cudaHostUnregister(&host[4]));
  CHECK(cudaHostUnregister(&host[4]) == cudaErrorHostMemoryNotRegistered);
}

TEST_CASE("peer access is enabled once, and only along a path") {
  const sim::ScopedMachine machine("access:0:2=0");
  int can = -1;
  OK(cudaDeviceCanAccessPeer(&can, 0, 0));
  CHECK(can == 0);
  CHECK(cudaDeviceEnablePeerAccess(0, 0) == cudaErrorInvalidDevice);
  CHECK(cudaDeviceEnablePeerAccess(2, 0) == cudaErrorPeerAccessUnsupported);
  CHECK(cudaDeviceEnablePeerAccess(1, 0) == cudaSuccess);
  CHECK(cudaDeviceEnablePeerAccess(1, 0) == cudaErrorPeerAccessAlreadyEnabled);
  CHECK(cudaGetLastError() == cudaErrorPeerAccessAlreadyEnabled);
}

// Allocates on device 1 and leaves device 0 current.
int* peer_int(bool access_from_0) {
  OK(cudaSetDevice(1));
  int* value = zeroed_device_ints(1);
  OK(cudaDeviceEnablePeerAccess(0, 0));
  OK(cudaSetDevice(0));
  if (access_from_0) OK(cudaDeviceEnablePeerAccess(1, 0));
  return value;
}

TEST_CASE("a kernel reaches a peer only in the direction that was enabled") {
  const auto by_argument = [](bool enabled) {
    int* value = peer_int(enabled);
    OK(launch(Kernel::store, {.to = value, .value = 5}));
    EXPECT(download(value, 1)[0] == 5);
  };
  check_survives("", [&] { by_argument(true); });
  check_dies(kFault, "protect_memory=0", [&] { by_argument(false); });

  const auto through_memory = [](bool enabled) {
    const int* value = peer_int(enabled);
    int* table = device_ints(2);
    OK(cudaMemcpy(table, &value, sizeof value, cudaMemcpyDefault));
    OK(launch(Kernel::copy_indirect, {.to = table, .from = table}));
    EXPECT(download(table, 1)[0] == 0);
  };
  check_survives("", [&] { through_memory(true); });
  check_dies(kFault, "", [&] { through_memory(false); });
}

TEST_CASE("a broken path takes writes without complaint and loses them") {
  const sim::ScopedMachine machine("loses_writes:0:1=1");
  int* value = peer_int(true);
  OK(launch(Kernel::store, {.to = value, .value = 5}));
  OK(cudaMemset(value, 1, sizeof(int)));
  OK(cudaMemcpy(value, device_ints(1), sizeof(int), cudaMemcpyDefault));
  CHECK(download(value, 1)[0] == 0);
}

TEST_CASE("calls that may synchronise deadlock beside a kernel that waits for them") {
  struct Memory {
    int* device = device_ints(1);
    int* pinned = zeroed_pinned_ints(1);
    int pageable = 0;
  };
  using Call = cudaError_t (*)(Memory&);
  const std::pair<const char*, Call> calls[] = {
      {"cudaFree", [](Memory& memory) { return cudaFree(memory.device); }},
      {"cudaFreeHost", [](Memory& memory) { return cudaFreeHost(memory.pinned); }},
      {"cudaMalloc",
       [](Memory& memory) { return cudaMalloc(reinterpret_cast<void**>(&memory.device), 4); }},
      {"cudaHostRegister", [](Memory& memory) { return cudaHostRegister(&memory.pageable, 4, 0); }},
      {"cudaMemcpyAsync",
       [](Memory& memory) {
         return cudaMemcpyAsync(memory.device, &memory.pageable, 4, cudaMemcpyDefault,
                                new_stream());
       }},
  };
  for (const auto& call : calls) {
    const auto beside_spinner = [&](int spinning_device) {
      Memory memory;
      OK(cudaSetDevice(spinning_device));
      Gate gate;
      gate.hold(new_stream());
      OK(cudaSetDevice(0));
      OK(call.second(memory));
    };
    check_dies(call.first + std::string(" implicitly waits"), "patience_ms=20",
               [&] { beside_spinner(0); });
    check_survives("", [&] { beside_spinner(1); });
    check_survives("implicit_synchronization=0", [&] { beside_spinner(0); });
  }
}

}  // namespace
}  // namespace ringfold::test
