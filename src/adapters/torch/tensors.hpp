// From tensors and their operations to the library's buffers and reductions.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstddef>
#include <torch/csrc/distributed/c10d/Types.hpp>
#include <vector>

#include "ringfold/types.hpp"

namespace ringfold::pytorch {

using Tensor = at::Tensor;
using Tensors = std::vector<Tensor>;

// These throw, naming the cause. `name` says which argument it is.
const Tensor& only_tensor(const Tensors& tensors);
void check_readable(const char* name, const Tensor& tensor);
void check_writable(const char* name, const Tensor& tensor);
// The same type, on the same device.
void check_alike(const char* name, const Tensor& tensor, const Tensor& model);

// Throws unless the operation fits the tensor's type.
Reduction reduction_of(const c10d::ReduceOp& op, const Tensor& tensor);

// A complex element counts as two.
std::size_t count_of(const Tensor& tensor);
// Of a tensor that packed() or landing_for() gave.
Buffer buffer_of(const Tensor& tensor);

// The elements side by side, in the order of their indices: the tensor itself, or else a copy.
Tensor packed(const Tensor& tensor);
// As that, for a tensor that will only be written.
Tensor landing_for(const Tensor& tensor);
// Copies what landed into the tensor, unless it is there already.
void deliver(const Tensor& landing, const Tensor& tensor);

bool overlap(const Tensor& packed_a, const Tensor& packed_b);

// The same three for a list, which is not empty.
Tensor packed(const Tensors& list);
Tensor landing_for(const Tensors& list);
void deliver(const Tensor& landing, const Tensors& list);
std::vector<std::size_t> counts_of(const Tensors& list);

}  // namespace ringfold::pytorch
