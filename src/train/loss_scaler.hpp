#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "ringfold/train/options.hpp"

namespace ringfold::train::detail {

// Every rank sees the same outcomes, so all keep the same scale without a word.
struct LossScaler {
  static constexpr float kLeast = 0x1p-24F;
  static constexpr float kMost = 0x1p24F;

  static bool allows(float value) {
    int exponent = 0;
    return value >= kLeast && value <= kMost && std::frexp(value, &exponent) == 0.5F;
  }

  explicit LossScaler(const LossScale& options)
      : growth_interval(options.growth_interval), scale(options.initial) {}

  bool adapts() const { return growth_interval != 0; }

  void after_overflow() {
    if (adapts()) change_to(scale / 2);
  }
  void after_update() {
    if (adapts() && ++clean_updates >= growth_interval) change_to(scale * 2);
  }
  void change_to(float wanted) {
    scale = std::clamp(wanted, kLeast, kMost);
    clean_updates = 0;
  }

  std::uint64_t growth_interval;
  float scale;
  // Since the scale last changed.
  std::uint64_t clean_updates = 0;
};

}  // namespace ringfold::train::detail
