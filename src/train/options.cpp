#include "ringfold/train/options.hpp"

#include <cmath>
#include <numbers>

namespace ringfold::train {

double Schedule::rate(std::uint64_t updates) const noexcept {
  const auto ratio = [](std::uint64_t part, std::uint64_t whole) {
    return static_cast<double>(part) / static_cast<double>(whole);
  };
  const double full = base_batch == 0 ? learning_rate : learning_rate * ratio(batch, base_batch);
  if (updates < warmup_steps) return full * ratio(updates + 1, warmup_steps);
  if (decay == Decay::none) return full;
  if (updates >= total_steps) return full * final_fraction;
  const double done = ratio(updates - warmup_steps, total_steps - warmup_steps);
  const double left =
      decay == Decay::linear ? 1 - done : (1 + std::cos(std::numbers::pi * done)) / 2;
  return full * (final_fraction + (1 - final_fraction) * left);
}

std::string_view to_string(OptimizerKind kind) noexcept {
  switch (kind) {
    case OptimizerKind::sgd: return "sgd";
    case OptimizerKind::adamw: return "adamw";
    case OptimizerKind::lars: return "lars";
    case OptimizerKind::lamb: return "lamb";
  }
  return "invalid";
}

std::string_view to_string(Compression compression) noexcept {
  switch (compression) {
    case Compression::none: return "none";
    case Compression::float16: return "float16";
    case Compression::bfloat16: return "bfloat16";
    case Compression::one_bit: return "one_bit";
    case Compression::top_k: return "top_k";
  }
  return "invalid";
}

}  // namespace ringfold::train
