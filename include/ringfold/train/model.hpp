// What the trainer knows of a model: its memory, and a function that computes gradients.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "ringfold/export.h"
#include "ringfold/types.hpp"

namespace ringfold::train {

// A tensor that is trained. It points into the caller's memory, which no other tensor may share.
struct Parameter {
  // Unique among the parameters and buffers: 1 to 256 printable ASCII characters.
  std::string name;
  // Host memory of float32, float16 or bfloat16, aligned for its type. For a 16-bit type the
  // trainer keeps float32 master weights, and rounds them into it.
  Buffer values;
  // For checkpoints: at most 8 extents, whose product is the count. Empty means one extent.
  std::vector<std::size_t> shape;
  // Whether weight decay and the trust ratio of LARS and LAMB apply. Biases usually go without.
  bool decays = true;
  // Where the model writes the gradient, if not in Pass::gradient(). Pass::ready() copies it, and
  // each pass must call that or Pass::unused().
  ConstBuffer gradient;
};

// How the ranks' copies of a buffer are made equal after each step.
enum class BufferSync : std::uint8_t {
  average,    // Weighted by each rank's weight in the step. For float32 and float64.
  broadcast,  // That of the lowest rank that had any weight in the step.
  none,       // The model keeps them equal.
};

// State that has no gradient, such as a normalisation layer's running mean, or with
// BufferSync::none, a frozen tensor.
struct ModelBuffer {
  // Name and shape are as a parameter's. The values are host memory of any type but opaque.
  std::string name;
  Buffer values;
  std::vector<std::size_t> shape;
  BufferSync sync = BufferSync::average;
};

// It owns no values. List the parameters in the order of the forward pass: buckets are reduced from
// the last parameter to the first.
struct Model {
  std::vector<Parameter> parameters;
  std::vector<ModelBuffer> buffers;
};

// Sums over some examples, never means. An example's weight is what it adds to the divisor of the
// mean loss: 1, its own weight, or its number of unmasked tokens.
struct Tally {
  // The weighted sum of the losses, without the loss scale.
  double loss = 0;
  // Finite, and 0 or more.
  double weight = 0;
};

// One forward and backward pass over one micro-batch. It lasts for one call of a Backward, and is
// for that call's thread. Parameters are numbered as in the Model. A number outside it, or a
// gradient that is used or marked after it was marked, throws ErrorCode::invalid_argument.
class RINGFOLD_API Pass {
 public:
  // Never empty if the step has a sampler, and always empty if it has none. The span lasts as long
  // as the pass.
  virtual std::span<const std::uint64_t> examples() const = 0;
  // Counts this rank's passes of the step from 0.
  virtual int index() const = 0;
  // A power of two, the same for all passes of a step.
  virtual float loss_scale() const = 0;

  // Where to write the gradient of loss_scale() times the Tally's loss. It has the trainer's
  // gradient type, holds anything at first, and is the model's until ready(). Write all of it.
  virtual Buffer gradient(std::size_t parameter) = 0;
  // Says, once a pass, that the gradient is written. Its bucket may then be reduced while the pass
  // goes on. When the pass ends, a gradient that it asked for counts as marked. One that it neither
  // asked for nor marked is zero, but for a Parameter::gradient, where that is an error.
  virtual void ready(std::size_t parameter) = 0;
  // In place of ready(): the gradient is zero in this pass, whatever its memory holds. Momentum and
  // weight decay still move the parameter.
  virtual void unused(std::size_t parameter) = 0;

  // gradient(), as float, Float16 or BFloat16. Throws if that is not the gradient type.
  template <Element T>
  std::span<T> gradient_as(std::size_t parameter) {
    const Buffer buffer = gradient(parameter);
    require_type(buffer, data_type_of<T>());
    return {static_cast<T*>(buffer.data), buffer.count};
  }

 protected:
  ~Pass() = default;

 private:
  static void require_type(const Buffer& gradient, DataType type);
};

// The model's forward and backward pass. It must not change the parameters or make a collective
// call of the trainer. What it throws fails the step.
using Backward = std::function<Tally(Pass&)>;

}  // namespace ringfold::train
