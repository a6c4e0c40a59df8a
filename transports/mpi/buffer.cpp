#include "transports/mpi/buffer.hpp"

#include <array>
#include <mutex>

#include "ringfold/transport.hpp"

namespace ringfold::detail::mpi {
namespace {

// Room for the largest message and its header.
constexpr std::size_t kBlockBytes = transport::kMaxMessageBytes + 256;

bool takes_a_block(std::size_t bytes) { return bytes > kBlockBytes / 8 && bytes <= kBlockBytes; }

struct Spares {
  std::mutex mutex;
  std::array<std::byte*, 32> blocks{};
  std::size_t count = 0;
};

constinit Spares spares;

std::byte* obtain(std::size_t bytes) {
  if (!takes_a_block(bytes)) return new std::byte[bytes];
  const std::lock_guard lock(spares.mutex);
  return spares.count > 0 ? spares.blocks[--spares.count] : new std::byte[kBlockBytes];
}

}  // namespace

Buffer::Buffer(std::size_t bytes) : memory_(obtain(bytes), Release{bytes}) {}

Buffer::Buffer(std::string_view contents) : Buffer(contents.size()) {
  contents.copy(reinterpret_cast<char*>(data()), contents.size());
}

void Buffer::Release::operator()(std::byte* memory) const noexcept {
  if (takes_a_block(bytes)) {
    const std::lock_guard lock(spares.mutex);
    if (spares.count < spares.blocks.size()) {
      spares.blocks[spares.count++] = memory;
      return;
    }
  }
  delete[] memory;
}

}  // namespace ringfold::detail::mpi
