#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace ringfold::train::detail {

static_assert(std::endian::native == std::endian::little, "files and hashes are little-endian");

// CRC-64/XZ. Checkpoints, fingerprints and hashes depend on it, so it can never change.
class Crc64 {
 public:
  Crc64& add_bytes(const void* data, std::size_t size) noexcept {
    const auto* bytes = static_cast<const std::uint8_t*>(data);
    std::uint64_t state = state_;
    for (; size >= 8; bytes += 8, size -= 8) {
      std::uint64_t word = 0;
      std::memcpy(&word, bytes, 8);
      word ^= state;
      state = 0;
#pragma GCC unroll 8
      for (int i = 0; i < 8; ++i) state ^= kTables[7 - i][word >> 8 * i & 0xff];
    }
    for (; size > 0; ++bytes, --size) state = kTables[0][(state ^ *bytes) & 0xff] ^ state >> 8;
    state_ = state;
    return *this;
  }
  Crc64& add_number(std::uint64_t number) noexcept { return add_bytes(&number, sizeof number); }
  Crc64& add_text(std::string_view text) noexcept {
    return add_number(text.size()).add_bytes(text.data(), text.size());
  }

  std::uint64_t value() const noexcept { return ~state_; }

 private:
  // Table i holds the effect of a byte that i others follow.
  static constexpr auto kTables = [] {
    std::array<std::array<std::uint64_t, 256>, 8> tables{};
    for (std::uint64_t byte = 0; byte < 256; ++byte) {
      std::uint64_t state = byte;
      for (auto& table : tables) {
        for (int bit = 0; bit < 8; ++bit) state = state >> 1 ^ (state & 1) * 0xc96c5795d7870f42;
        table[byte] = state;
      }
    }
    return tables;
  }();

  std::uint64_t state_ = ~std::uint64_t{0};
};

}  // namespace ringfold::train::detail
