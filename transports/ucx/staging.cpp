#include "transports/ucx/staging.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <bit>

#include "base/errors.hpp"

namespace ringfold::detail::ucx {
namespace {

constexpr std::size_t kFrameRoom = 64;
constexpr std::size_t kLeastSlabBytes = std::size_t{64} << 10;

}  // namespace

Staging::~Staging() {
  for (const Memory& slab : slabs_) {
    if (slab.registration != nullptr) ucp().mem_unmap(context_.get(), slab.registration);
    if (slab.data != nullptr) ::munmap(slab.data, slab.bytes);
  }
}

Buffer Staging::take(std::size_t bytes) {
  const std::size_t size = std::bit_width((std::max(bytes, kSmallest) - 1) / kSmallest);
  if (spares_[size] == nullptr) grow(size);
  return Buffer(std::exchange(spares_[size], spares_[size]->next_));
}

void Staging::grow(std::size_t size) {
  const std::size_t stride = kFrameRoom + (kSmallest << size);
  const std::size_t count = std::max<std::size_t>(kLeastSlabBytes / stride, 1);
  Memory& slab = slabs_.emplace_back();
  // Pages of its own, since a forked child may lack those that are registered.
  void* const pages =
      ::mmap(nullptr, count * stride, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) fail_system("mapping buffers for UCX");
  slab = {static_cast<std::byte*>(pages), count * stride};

  ucp_mem_map_params_t parameters{};
  parameters.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                          UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE;
  parameters.address = slab.data;
  parameters.length = slab.bytes;
  parameters.memory_type = UCS_MEMORY_TYPE_HOST;
  ucp_mem_h registration = nullptr;
  check(ucp().mem_map(context_.get(), &parameters, &registration),
        "register memory (is ulimit -l too low?)");
  slab.registration = registration;

  for (std::size_t i = 0; i < count; ++i) {
    Slot& slot = slots_.emplace_back();
    slot.payload_ = slab.data + i * stride + kFrameRoom;
    slot.registration_ = registration;
    slot.spares_ = &spares_[size];
    Return()(&slot);
  }
}

}  // namespace ringfold::detail::ucx
