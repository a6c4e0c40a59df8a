#include "compressor.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>

#include "errors.hpp"

namespace ringfold::train::detail {
namespace {

// A one-bit packet has, for each block, the mean magnitude and then the signs.
constexpr std::size_t kBlock = 256;
constexpr std::size_t kBlockWords = 1 + kBlock / 32;

void pack_signs(ConstFloats sums, Packet packet) {
  std::ranges::fill(packet, 0);
  for (std::size_t first = 0; first < sums.size(); first += kBlock) {
    std::uint32_t* words = &packet[first / kBlock * kBlockWords];
    const std::size_t count = std::min(kBlock, sums.size() - first);
    double total = 0;
    for (std::size_t i = 0; i < count; ++i) {
      total += std::abs(sums[first + i]);
      words[1 + i / 32] |= std::bit_cast<std::uint32_t>(sums[first + i]) >> 31 << i % 32;
    }
    words[0] = std::bit_cast<std::uint32_t>(static_cast<float>(total / static_cast<double>(count)));
  }
}

void unpack_signs(Packet packet, Floats sums, float factor) {
  for (std::size_t first = 0; first < sums.size(); first += kBlock) {
    const std::uint32_t* words = &packet[first / kBlock * kBlockWords];
    const float magnitude = factor * std::bit_cast<float>(words[0]);
    const float values[] = {magnitude, -magnitude};
    const std::size_t count = std::min(kBlock, sums.size() - first);
    for (std::size_t i = 0; i < count; ++i)
      sums[first + i] += values[words[1 + i / 32] >> i % 32 & 1];
  }
}

// Orders by magnitude, with infinities and NaNs on top, so that they are always sent.
std::uint32_t key_of(float value) { return std::bit_cast<std::uint32_t>(value) & 0x7fffffff; }

}  // namespace

Compressor::Compressor(const TrainerOptions& options, const Layout& layout)
    : kind_(options.compression), fraction_(options.top_k_fraction) {
  if (kind_ == Compression::none) return;
  if (kind_ == Compression::top_k) {
    std::size_t largest = 0;
    for (const Bucket& bucket : layout.buckets())
      largest = std::max(largest, bucket.elements.count);
    require(largest <= UINT32_MAX, "top_k takes buckets of less than 2^32 elements");
    keys_.resize(largest);
  }
  residual_.resize(layout.elements());
  pending_.resize(layout.elements());
}

std::size_t Compressor::packet_words(std::size_t elements) const {
  if (kind_ == Compression::one_bit) return (elements + kBlock - 1) / kBlock * kBlockWords;
  if (kind_ != Compression::top_k) return 0;
  return 2 * static_cast<std::size_t>(std::ceil(fraction_ * static_cast<double>(elements)));
}

void Compressor::round(Range bucket, float unit, Floats sums, const Buffer& rounded) {
  add(residual(bucket), sums, unit);
  narrow(sums, rounded);
  widen(rounded, pending(bucket));
  add(pending(bucket), sums, -1);
  scale(sums, pending(bucket), 1 / unit);
}

void Compressor::pack(Range bucket, float unit, Floats sums, Packet packet) {
  add(residual(bucket), sums, unit);
  if (kind_ == Compression::one_bit) {
    pack_signs(sums, packet);
  } else {
    pack_largest(sums, packet);
  }
  unpack(packet, sums, -1);
  scale(sums, pending(bucket), 1 / unit);
}

// Pairs of an index and a value. Of equal magnitudes, the first are taken.
void Compressor::pack_largest(ConstFloats sums, Packet packet) {
  std::uint32_t* const keys = keys_.data();
  std::uint32_t* const last = keys + packet.size() / 2 - 1;
  std::ranges::transform(sums, keys, key_of);
  std::nth_element(keys, last, keys + sums.size(), std::greater());
  const std::uint32_t least = *last;
  auto ties = std::count(keys, last + 1, least);
  std::uint32_t* word = packet.data();
  for (std::uint32_t i = 0; i < sums.size(); ++i) {
    const std::uint32_t key = key_of(sums[i]);
    if (key < least || (key == least && ties-- <= 0)) continue;
    *word++ = i;
    *word++ = std::bit_cast<std::uint32_t>(sums[i]);
  }
}

void Compressor::unpack(Packet packet, Floats sums, float factor) const {
  if (kind_ == Compression::one_bit) return unpack_signs(packet, sums, factor);
  for (std::size_t i = 0; i < packet.size(); i += 2) {
    sums[packet[i]] += factor * std::bit_cast<float>(packet[i + 1]);
  }
}

}  // namespace ringfold::train::detail
