#include "tests/cuda/collectives/messages.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace ringfold::test {
namespace {

constexpr std::size_t kGuard = 32;

}  // namespace

void Messages::add(int source, int destination, std::size_t count, DataType type) {
  const int number = count_++;
  for (const bool sends : {true, false}) {
    if (gpu_.rank != (sends ? source : destination)) continue;
    // Half are aligned, and the two ends of the others differ.
    const std::size_t offset = kGuard + (number % 2 == 0 ? 0 : (number + (sends ? 0 : 5)) % 16);
    const Array memory = gpu_.take(offset + count * size_of(type) + kGuard);
    const Buffer data(static_cast<std::byte*>(memory.device.data) + offset, count, type);
    ends_.push_back({sends, sends ? destination : source, number, memory, offset, data});
    std::ranges::copy(image_of(ends_.back(), sends), memory.host);
  }
}

std::vector<std::byte> Messages::image_of(const End& end, bool filled) const {
  std::vector<std::byte> image(end.memory.bytes(), std::byte{0xfe});
  const std::size_t bytes = filled ? image.size() - end.offset - kGuard : 0;
  // The period is prime, which a piece that is out of place does not fit.
  const std::size_t period = std::min<std::size_t>(bytes, 251);
  std::byte* data = &image[end.offset];
  for (std::size_t i = 0; i < period; ++i) {
    data[i] = static_cast<std::byte>((i * 3 + end.number + salt_ * 17) % 251);
  }
  for (std::size_t done = period; done < bytes; done *= 2) {
    std::copy_n(data, std::min(done, bytes - done), data + done);
  }
  return image;
}

void Messages::refill(int salt) {
  salt_ = salt;
  for (const End& end : ends_) std::ranges::copy(image_of(end, end.sends), end.memory.host);
}

void Messages::exchange(Stream stream) const {
  std::vector<Outgoing> sends;
  std::vector<Incoming> receives;
  for (const End& end : ends_) {
    if (end.sends) {
      sends.push_back({end.data, end.peer, end.number});
    } else {
      receives.push_back({end.data, end.peer, end.number});
    }
  }
  gpu_.world.exchange(sends, receives, {.stream = stream});
}

void Messages::pass_one_by_one(Stream stream) const {
  for (const End& end : ends_) {
    if (end.sends) {
      gpu_.world.send(end.data, end.peer, end.number, {.stream = stream});
    } else {
      gpu_.world.receive(end.data, end.peer, end.number, {.stream = stream});
    }
  }
}

void Messages::check() const {
  for (const End& end : ends_) {
    if (std::ranges::equal(image_of(end, true), end.memory.as<std::byte>())) continue;
    expect(false,
           fmt::format("message {} {} rank {}, of {} elements, and its guards to be right",
                       end.number, end.sends ? "to" : "from", end.peer, end.data.count),
           __FILE__, __LINE__);
  }
}

std::uint64_t Messages::bytes_for_peers() const {
  std::uint64_t bytes = 0;
  for (const End& end : ends_) {
    if (end.sends && end.peer != gpu_.rank) bytes += end.data.count * end.data.element_bytes;
  }
  return bytes;
}

}  // namespace ringfold::test
