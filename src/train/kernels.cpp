#include "kernels.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

// The loader picks a clone before a sanitizer has started, and Clang wants every declaration
// marked.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && \
    !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)
#define RINGFOLD_VECTORISED [[gnu::target_clones("avx2", "default")]]
#else
#define RINGFOLD_VECTORISED
#endif

namespace ringfold::train::detail {
namespace {

constexpr std::uint32_t kInfinity = 0x7f800000;
// Between the exponents of float32 and float16.
constexpr std::uint32_t kExtraBias = (127 - 15) << 23;

inline std::uint32_t bits_of(float value) { return std::bit_cast<std::uint32_t>(value); }

template <int kCount>
inline std::uint32_t round_off(std::uint32_t bits) {
  return (bits + (bits >> kCount & 1) + (1U << (kCount - 1)) - 1) >> kCount;
}

inline float from_float16(std::uint32_t bits) {
  const std::uint32_t magnitude = bits & 0x7fff;
  const std::uint32_t normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 2 : 1) * kExtraBias;
  const std::uint32_t denormal =
      bits_of(static_cast<float>(static_cast<int>(magnitude)) * 0x1p-24F);
  return std::bit_cast<float>((bits & 0x8000) << 16 | (magnitude < 0x400 ? denormal : normal));
}

inline std::uint16_t to_float16(float value) {
  const std::uint32_t magnitude = bits_of(value) & 0x7fffffff;
  const std::uint32_t normal = std::min(round_off<13>(magnitude - kExtraBias), 0x7c00U);
  // Floats just above 0.5 are as far apart as float16's denormals, so this addition rounds.
  const std::uint32_t denormal = bits_of(std::abs(value) + 0.5F) - bits_of(0.5F);
  const std::uint32_t number = magnitude < bits_of(0x1p-14F) ? denormal : normal;
  return magnitude > kInfinity ? 0xffff : (bits_of(value) >> 16 & 0x8000) | number;
}

inline std::uint16_t to_bfloat16(float value) {
  return (bits_of(value) & 0x7fffffff) > kInfinity ? 0xffff : round_off<16>(bits_of(value));
}

// The moments of a unit that gets no gradient would decay into denormals and stay there for ever,
// which slows some processors a hundredfold.
inline float flushed(float moment) {
  return std::abs(moment) < std::numeric_limits<float>::min() ? 0 : moment;
}

inline void advance(const AdamStep& step, float gradient, float& momentum, float& variance) {
  gradient *= step.gradient_factor;
  momentum = flushed(step.beta1 * momentum + step.rest1 * gradient);
  variance = flushed(step.beta2 * variance + step.rest2 * gradient * gradient);
}

inline float direction_of(const AdamStep& step, float momentum, float variance, float weight) {
  return step.correction1 * momentum / (step.correction2 * std::sqrt(variance) + step.epsilon) +
         step.weight_decay * weight;
}

}  // namespace

RINGFOLD_VECTORISED void widen(const ConstBuffer& from, Floats to) {
  const auto* bits = static_cast<const std::uint16_t*>(from.data);
  if (from.type == DataType::float32) {
    std::copy_n(static_cast<const float*>(from.data), to.size(), to.data());
  } else if (from.type == DataType::float16) {
    for (std::size_t i = 0; i < to.size(); ++i) to[i] = from_float16(bits[i]);
  } else {
    for (std::size_t i = 0; i < to.size(); ++i) {
      to[i] = std::bit_cast<float>(std::uint32_t{bits[i]} << 16);
    }
  }
}

RINGFOLD_VECTORISED void narrow(ConstFloats from, const Buffer& to) {
  auto* bits = static_cast<std::uint16_t*>(to.data);
  if (to.type == DataType::float16) {
    for (std::size_t i = 0; i < from.size(); ++i) bits[i] = to_float16(from[i]);
  } else {
    for (std::size_t i = 0; i < from.size(); ++i) bits[i] = to_bfloat16(from[i]);
  }
}

RINGFOLD_VECTORISED void add(ConstFloats from, Floats to, float factor) {
  for (std::size_t i = 0; i < from.size(); ++i) to[i] += factor * from[i];
}

RINGFOLD_VECTORISED void scale(ConstFloats from, Floats to, float factor) {
  for (std::size_t i = 0; i < from.size(); ++i) to[i] = factor * from[i];
}

RINGFOLD_VECTORISED double sum_of_squares(ConstFloats values) {
  // A fixed number of partial sums fixes the order, whatever the vectors' width.
  constexpr std::size_t kLanes = 32;
  double lanes[kLanes] = {};
  std::size_t done = 0;
  for (; done + kLanes <= values.size(); done += kLanes) {
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      const double value = values[done + lane];
      lanes[lane] += value * value;
    }
  }
  double sum = 0;
  for (const double lane : lanes) sum += lane;
  for (const double value : values.subspan(done)) sum += value * value;
  return sum;
}

RINGFOLD_VECTORISED void momentum_update(MomentumStep step, ConstFloats gradient, Floats momentum,
                                         Floats weights) {
  for (std::size_t i = 0; i < gradient.size(); ++i) {
    const float push = step.gradient_factor * gradient[i] + step.decay_factor * weights[i];
    momentum[i] = flushed(step.momentum * momentum[i] + push);
    weights[i] -= step.rate * momentum[i];
  }
}

RINGFOLD_VECTORISED void adamw_update(AdamStep step, ConstFloats gradient, Floats momentum,
                                      Floats variance, Floats weights) {
  for (std::size_t i = 0; i < gradient.size(); ++i) {
    // All loads come first, since the compiler would have to repeat them after each store.
    float first = momentum[i];
    float second = variance[i];
    const float weight = weights[i];
    advance(step, gradient[i], first, second);
    momentum[i] = first;
    variance[i] = second;
    weights[i] = weight - step.rate * direction_of(step, first, second, weight);
  }
}

RINGFOLD_VECTORISED void adam_moments(AdamStep step, ConstFloats gradient, Floats momentum,
                                      Floats variance) {
  for (std::size_t i = 0; i < gradient.size(); ++i) {
    advance(step, gradient[i], momentum[i], variance[i]);
  }
}

RINGFOLD_VECTORISED void adam_direction(AdamStep step, const float* momentum, const float* variance,
                                        const float* weights, Floats direction) {
  for (std::size_t i = 0; i < direction.size(); ++i) {
    direction[i] = direction_of(step, momentum[i], variance[i], weights[i]);
  }
}

}  // namespace ringfold::train::detail
