#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "ringfold/types.hpp"

namespace ringfold::detail {

struct Algorithm;
struct Settings;

// What all ranks of a group agree about it.
struct Layout {
  int ranks = 1;
  int hosts = 1;
  // All links are mapped memory.
  bool mapped = true;
  // Ranks for each processor on the most crowded machine.
  double crowding = 1;
};

// Chooses from what all ranks agree on and never from a measurement, so all choose the same, and
// the same job gives the same bits again. Algorithms are indices into algorithms().
class Selector {
 public:
  static constexpr std::uint8_t kUnforced = 0xff;

  // Throws if the settings force an algorithm that they also rule out.
  Selector(const Layout& layout, const Settings& settings);

  // What a call that names this algorithm, or none, is forced to use. Throws on a bad name.
  // Safe from any thread.
  std::uint8_t forced_by(std::string_view name) const {
    return name.empty() ? forced_ : look_up(name, false);
  }

  std::uint8_t choose(std::size_t bytes, DataType type) {
    const bool narrow = type == DataType::float16 || type == DataType::bfloat16;
    const auto size_class = static_cast<int>(std::bit_width(bytes));
    std::uint8_t& choice = choices_[narrow ? 1 : 0][size_class];
    if (choice == kUnforced) [[unlikely]] {
      choice = cheapest(size_class, narrow);
    }
    return choice;
  }

  // How much of a block goes in one message: a power of two.
  std::size_t slice_bytes(const Algorithm& algorithm) const;

 private:
  std::uint8_t look_up(std::string_view name, bool from_settings) const;
  std::uint8_t cheapest(int size_class, bool narrow) const;

  Layout layout_;
  bool reproducible_;
  std::uint8_t forced_;
  std::array<std::array<std::uint8_t, 65>, 2> choices_{};
};

}  // namespace ringfold::detail
