// All-reduce of a sparse tensor: every rank gathers all entries, and adds up those that coincide.
// The host must know how many there are, so a device's tensor takes the way through the host.

#include <ATen/ATen.h>
#include <c10/core/StreamGuard.h>

#include "adapters/torch/collectives.hpp"
#include "adapters/torch/errors.hpp"

namespace ringfold::pytorch {
namespace {

// The count of entries comes first; the rest must be the same on all ranks.
Tensor outline_of(const Tensor& sparse) {
  std::vector<std::int64_t> outline{sparse._nnz(), sparse.sparse_dim()};
  outline.insert(outline.end(), sparse.sizes().begin(), sparse.sizes().end());
  return at::tensor(outline);
}

// The ranks' `rows`, one below the other.
Tensor gather_rows(Communicator& group, const Tensor& rows, const Tensor& rows_by_rank,
                   const CallOptions& options) {
  std::vector<std::int64_t> shape = rows.sizes().vec();
  shape[0] = rows_by_rank.sum().item<std::int64_t>();
  Tensor all = at::empty(shape, rows.options());
  const Tensor own = packed(rows);
  const Tensors parts = all.split_with_sizes(
      {rows_by_rank.const_data_ptr<std::int64_t>(), static_cast<std::size_t>(group.size())});
  group.all_gather_v(buffer_of(own), buffer_of(all), counts_of(parts), options);
  return all;
}

Tensor sparse_sum(Communicator& group, const Tensor& own, double factor,
                  const CallOptions& options) {
  const Tensor outline = outline_of(own);
  const Tensor outlines = at::empty({group.size(), outline.numel()}, outline.options());
  group.all_gather(buffer_of(outline), buffer_of(outlines), options);
  for (int rank = 1; rank < group.size(); ++rank) {
    const auto shape_of = [&](int which) {
      return c10::IntArrayRef(outlines[which].const_data_ptr<std::int64_t>(), outline.numel());
    };
    if (shape_of(rank).slice(1) != shape_of(0).slice(1)) {
      fail("rank ", rank, " of the group reduces a sparse tensor of shape ",
           shape_of(rank).slice(2), " with ", shape_of(rank)[1],
           " sparse dimensions, but rank 0 one of shape ", shape_of(0).slice(2), " with ",
           shape_of(0)[1]);
    }
  }
  const Tensor entries = outlines.select(1, 0).contiguous();
  const Tensor indices = gather_rows(group, own._indices().t(), entries, options).t();
  const Tensor terms = factor == 1 ? own._values() : (own._values() * factor).to(own.dtype());
  const Tensor values = gather_rows(group, terms, entries, options);
  return at::_sparse_coo_tensor_unsafe(indices, values, own.sizes(), own.options()).coalesce();
}

}  // namespace

Job sparse_all_reduce_job(const Tensor& tensor, const c10d::ReduceOp& op) {
  const Reduction reduction = reduction_of(op, tensor);
  if (reduction.op != Op::sum && reduction.op != Op::average &&
      reduction.op != Op::premultiplied_sum) {
    refuse("a sparse tensor can be summed or averaged, but not reduced by ",
           to_string(reduction.op));
  }
  // Another thread may run it.
  std::optional<c10::Stream> stream;
  if (tensor.is_cuda()) stream = c10::impl::VirtualGuardImpl(c10::kCUDA).getStream(tensor.device());
  const auto body = [=](Communicator& group, const CallOptions& options) {
    const c10::OptionalStreamGuard guard(stream);
    const Tensor sum = sparse_sum(group, tensor.cpu().coalesce(), reduction.factor, options);
    if (reduction.op == Op::average) sum._values().div_(group.size());
    tensor.copy_(sum.to(tensor.device()));
    if (stream) stream->synchronize();
  };
  return {c10d::OpType::_ALLREDUCE_SPARSE, "ringfold:sparse_all_reduce", {tensor}, {tensor}, body};
}

}  // namespace ringfold::pytorch
