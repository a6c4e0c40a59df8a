// Each function checks the arguments of one of PyTorch's collectives, and throws or gives its job.
// Where both are lists, the n-th output belongs to the n-th input.
#pragma once

#include <cstdint>
#include <vector>

#include "adapters/torch/job.hpp"

namespace ringfold::pytorch {

struct Seat {
  int rank;
  int size;
};

using TensorLists = std::vector<Tensors>;
using Splits = std::vector<std::int64_t>;

void check_peer(const char* name, std::int64_t rank, Seat seat);
void check_paired(std::size_t outputs, std::size_t inputs);
void check_own_share(std::size_t in_output, std::size_t in_input);

Job broadcast_job(Seat seat, const Tensor& tensor, std::int64_t root);
Job all_reduce_job(const Tensors& tensors, const c10d::ReduceOp& op);
Job sparse_all_reduce_job(const Tensor& tensor, const c10d::ReduceOp& op);
Job reduce_job(Seat seat, const Tensor& tensor, std::int64_t root, const c10d::ReduceOp& op);

// The side that holds a share for each rank is a list, with a tensor for each.
Job all_gather_job(Seat seat, const TensorLists& outputs, const Tensors& inputs);
Job reduce_scatter_job(Seat seat, const Tensors& outputs, const TensorLists& inputs,
                       const c10d::ReduceOp& op);
Job gather_job(Seat seat, const TensorLists& outputs, const Tensor& input, std::int64_t root);
Job scatter_job(Seat seat, const Tensor& output, const TensorLists& inputs, std::int64_t root);
Job all_to_all_job(Seat seat, const Tensors& outputs, const Tensors& inputs);

// That side is one tensor.
Job all_gather_job(Seat seat, const Tensors& outputs, const Tensors& inputs);
Job reduce_scatter_job(Seat seat, const Tensors& outputs, const Tensors& inputs,
                       const c10d::ReduceOp& op);
Job gather_job(Seat seat, const Tensor& output, const Tensor& input, std::int64_t root);
// Splits count rows. With none, the shares are equal.
Job all_to_all_job(Seat seat, const Tensor& output, const Tensor& input,
                   const Splits& output_splits, const Splits& input_splits);

}  // namespace ringfold::pytorch
