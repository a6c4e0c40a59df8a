// The loops over elements. Their bits do not depend on the instruction set.
#pragma once

#include <cstddef>
#include <span>

#include "ringfold/types.hpp"

namespace ringfold::train::detail {

using Floats = std::span<float>;
using ConstFloats = std::span<const float>;

template <typename Void>
std::size_t bytes_of(const BasicBuffer<Void>& buffer) {
  return buffer.count * buffer.element_bytes;
}

inline Buffer slice(const Buffer& buffer, std::size_t first, std::size_t count) {
  return {static_cast<std::byte*>(buffer.data) + first * buffer.element_bytes, count, buffer.type};
}

// From float32, float16 or bfloat16, and back to either of the last two, to nearest even.
void widen(const ConstBuffer& from, Floats to);
void narrow(ConstFloats from, const Buffer& to);

// to += factor * from
void add(ConstFloats from, Floats to, float factor = 1);
// to = factor * from
void scale(ConstFloats from, Floats to, float factor);

// Finite exactly if all the values are.
double sum_of_squares(ConstFloats values);

struct MomentumStep {
  float gradient_factor;
  float decay_factor;
  float momentum;
  float rate;
};
void momentum_update(MomentumStep step, ConstFloats gradient, Floats momentum, Floats weights);

struct AdamStep {
  float gradient_factor;
  float beta1, rest1;
  float beta2, rest2;
  // These undo the moments' bias towards zero; the second applies to the square root.
  float correction1, correction2;
  float epsilon;
  float weight_decay;
  float rate;
};
void adamw_update(AdamStep step, ConstFloats gradient, Floats momentum, Floats variance,
                  Floats weights);
// The two halves of that, for LAMB, which needs the direction's norm before it moves.
void adam_moments(AdamStep step, ConstFloats gradient, Floats momentum, Floats variance);
void adam_direction(AdamStep step, const float* momentum, const float* variance,
                    const float* weights, Floats direction);

}  // namespace ringfold::train::detail
