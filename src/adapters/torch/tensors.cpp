#include "adapters/torch/tensors.hpp"

#include <ATen/MemoryOverlap.h>
#include <ATen/ops/empty.h>

#include "adapters/torch/errors.hpp"

namespace ringfold::pytorch {
namespace {

DataType type_of(const Tensor& tensor) {
  switch (c10::toRealValueType(tensor.scalar_type())) {
    case at::kChar: return DataType::int8;
    case at::kByte: return DataType::uint8;
    case at::kShort: return DataType::int16;
    case at::kUInt16: return DataType::uint16;
    case at::kInt: return DataType::int32;
    case at::kUInt32: return DataType::uint32;
    case at::kLong: return DataType::int64;
    case at::kUInt64: return DataType::uint64;
    case at::kHalf: return DataType::float16;
    case at::kBFloat16: return DataType::bfloat16;
    case at::kFloat: return DataType::float32;
    case at::kDouble: return DataType::float64;
    case at::kBool: return DataType::boolean;
    default: return DataType::opaque;
  }
}

double factor_of(const c10d::ReduceOp& op) {
  const auto* given = static_cast<const c10d::NCCLPreMulSumSupplement*>(op.supplement_.get());
  if (given == nullptr) refuse("PREMUL_SUM has no factor");
  return given->tensor_factor.defined() ? given->tensor_factor.item<double>()
                                        : given->double_factor;
}

Reduction translate(const c10d::ReduceOp& op) {
  switch (op.op_) {
    case c10d::ReduceOp::SUM: return Op::sum;
    case c10d::ReduceOp::AVG: return Op::average;
    case c10d::ReduceOp::PRODUCT: return Op::product;
    case c10d::ReduceOp::MIN: return Op::min;
    case c10d::ReduceOp::MAX: return Op::max;
    case c10d::ReduceOp::BAND: return Op::bit_and;
    case c10d::ReduceOp::BOR: return Op::bit_or;
    case c10d::ReduceOp::BXOR: return Op::bit_xor;
    case c10d::ReduceOp::PREMUL_SUM: return premultiplied_sum(factor_of(op));
    default: refuse(static_cast<int>(op.op_), " is not a reduce operation");
  }
}

bool is_packed(const Tensor& tensor) {
  return tensor.is_contiguous() && !tensor.is_conj() && !tensor.is_neg();
}

// Calls `visit` with each tensor of the list, and its part of `flat` in the same shape.
void for_each_part(const Tensor& flat, const Tensors& list,
                   c10::function_ref<void(const Tensor& part, const Tensor& tensor)> visit) {
  std::int64_t offset = 0;
  for (const Tensor& tensor : list) {
    visit(flat.narrow(0, offset, tensor.numel()).view(tensor.sizes()), tensor);
    offset += tensor.numel();
  }
}

}  // namespace

const Tensor& only_tensor(const Tensors& tensors) {
  if (tensors.size() != 1) refuse("a rank gives one tensor to this call, not ", tensors.size());
  return tensors.front();
}

void check_readable(const char* name, const Tensor& tensor) {
  if (!tensor.defined()) refuse("the ", name, " is undefined");
  if (tensor.layout() != at::kStrided) {
    refuse_type("the ", name, " has the layout ", tensor.layout(),
                ", but must be dense; only all_reduce takes a sparse COO tensor");
  }
  if (tensor.is_nested() || tensor.is_quantized()) {
    refuse_type("the ", name, " is a nested or quantized tensor; pass its parts");
  }
  if (!tensor.is_cpu() && !tensor.is_cuda()) {
    refuse("the ", name, " is on ", tensor.device(), ", but must be on cpu or cuda");
  }
  // FSDP frees the storage of a tensor that keeps its shape.
  if (tensor.numel() != 0 && tensor.storage().nbytes() == 0) {
    refuse("the ", name, " has ", tensor.numel(), " elements, but its storage was freed");
  }
}

void check_writable(const char* name, const Tensor& tensor) {
  check_readable(name, tensor);
  if (at::has_internal_overlap(tensor) == at::MemOverlap::Yes) {
    refuse("several elements of the ", name, " share memory, as after expand(); clone it first");
  }
}

void check_alike(const char* name, const Tensor& tensor, const Tensor& model) {
  if (tensor.scalar_type() != model.scalar_type()) {
    refuse_type("the ", name, " is ", tensor.scalar_type(), ", but another tensor of the call is ",
                model.scalar_type());
  }
  if (tensor.device() != model.device()) {
    refuse("the ", name, " is on ", tensor.device(), ", but another tensor of the call is on ",
           model.device());
  }
}

Reduction reduction_of(const c10d::ReduceOp& op, const Tensor& tensor) {
  const Reduction reduction = translate(op);
  const DataType type = type_of(tensor);
  const bool linear = reduction.op == Op::sum || reduction.op == Op::average ||
                      reduction.op == Op::premultiplied_sum;
  if (!supports(type, reduction.op) || (tensor.is_complex() && !linear)) {
    const bool would_round = reduction.op == Op::average && type != DataType::opaque;
    refuse_type("the operation ", to_string(reduction.op), " does not fit the type ",
                tensor.scalar_type(), would_round ? "; use SUM, and divide as you see fit" : "");
  }
  if (!is_floating(type) && std::trunc(reduction.factor) != reduction.factor) {
    refuse("the factor is ", reduction.factor, ", but for ", tensor.scalar_type(),
           " it must be a whole number");
  }
  return reduction;
}

std::size_t count_of(const Tensor& tensor) {
  return static_cast<std::size_t>(tensor.numel()) * (tensor.is_complex() ? 2 : 1);
}

Buffer buffer_of(const Tensor& tensor) {
  const auto bytes_each = tensor.element_size() / (tensor.is_complex() ? 2 : 1);
  return {tensor.data_ptr(), count_of(tensor), type_of(tensor),
          static_cast<std::uint32_t>(bytes_each)};
}

Tensor packed(const Tensor& tensor) {
  const Tensor landing = landing_for(tensor);
  return landing.is_same(tensor) ? tensor : landing.copy_(tensor);
}

Tensor landing_for(const Tensor& tensor) {
  return is_packed(tensor) ? tensor : at::empty(tensor.sizes(), tensor.options());
}

void deliver(const Tensor& landing, const Tensor& tensor) {
  if (!landing.is_same(tensor)) tensor.copy_(landing);
}

bool overlap(const Tensor& packed_a, const Tensor& packed_b) {
  const auto a = reinterpret_cast<std::uintptr_t>(packed_a.const_data_ptr());
  const auto b = reinterpret_cast<std::uintptr_t>(packed_b.const_data_ptr());
  return a < b + packed_b.nbytes() && b < a + packed_a.nbytes();
}

Tensor packed(const Tensors& list) {
  Tensor flat = landing_for(list);
  for_each_part(flat, list, [](const Tensor& part, const Tensor& tensor) { part.copy_(tensor); });
  return flat;
}

Tensor landing_for(const Tensors& list) {
  std::int64_t total = 0;
  for (const Tensor& tensor : list) total += tensor.numel();
  return at::empty({total}, list.front().options());
}

void deliver(const Tensor& landing, const Tensors& list) {
  for_each_part(landing, list,
                [](const Tensor& part, const Tensor& tensor) { tensor.copy_(part); });
}

std::vector<std::size_t> counts_of(const Tensors& list) {
  std::vector<std::size_t> counts;
  counts.reserve(list.size());
  for (const Tensor& tensor : list) counts.push_back(count_of(tensor));
  return counts;
}

}  // namespace ringfold::pytorch
