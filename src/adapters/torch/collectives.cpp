// The collectives whose sides are single tensors.

#include "adapters/torch/collectives.hpp"

#include "adapters/torch/errors.hpp"

namespace ringfold::pytorch {
namespace {

using c10d::OpType;

// Below this mean size, copying tensors together costs less than a call for each.
constexpr std::size_t kWorthPackingBytes = 16 << 10;

bool worth_packing(const Tensors& tensors) {
  std::size_t bytes = 0;
  for (const Tensor& tensor : tensors) {
    if (tensor.scalar_type() != tensors.front().scalar_type()) return false;
    bytes += tensor.nbytes();
  }
  return tensors.size() > 1 && bytes < kWorthPackingBytes * tensors.size();
}

void check_sides(const Tensor& output, const Tensor& input) {
  check_writable("output", output);
  check_readable("input", input);
  check_alike("output", output, input);
}

void check_whole(const char* name, const Tensor& whole, const Tensor& share, Seat seat) {
  if (whole.numel() != share.numel() * seat.size) {
    refuse("the ", name, " has ", whole.numel(), " elements, but ", seat.size, " shares of ",
           share.numel(), " make ", share.numel() * seat.size);
  }
}

// The library lets a share overlap the whole only where it lies at its own place.
bool clash(const Tensor& share, const Tensor& whole, int rank) {
  const auto* place = static_cast<const std::byte*>(whole.const_data_ptr()) + rank * share.nbytes();
  return overlap(share, whole) && share.const_data_ptr() != place;
}

std::vector<std::size_t> counts_of_rows(const char* name, const Tensor& tensor,
                                        const Splits& splits, Seat seat) {
  if (tensor.dim() == 0) refuse("the ", name, " has no dimension to split");
  const std::int64_t rows = tensor.size(0);
  if (splits.empty() && rows % seat.size != 0) {
    refuse("the ", name, " has ", rows, " rows, which ", seat.size, " ranks cannot share evenly");
  }
  const Splits shares = splits.empty() ? Splits(seat.size, rows / seat.size) : splits;
  if (std::ssize(shares) != seat.size) {
    refuse("the ", name, " has ", shares.size(), " split sizes, for ", seat.size, " ranks");
  }
  std::vector<std::size_t> counts;
  std::int64_t left = rows;
  for (const std::int64_t share : shares) {
    if (share < 0 || share > left) break;
    left -= share;
    counts.push_back(rows == 0 ? 0 : count_of(tensor) / rows * share);
  }
  if (left != 0 || counts.size() != shares.size()) {
    refuse("the split sizes ", c10::IntArrayRef(shares), " do not add up to the ", rows,
           " rows of the ", name);
  }
  return counts;
}

}  // namespace

void check_peer(const char* name, std::int64_t rank, Seat seat) {
  if (rank < 0 || rank >= seat.size) {
    refuse("the ", name, " is ", rank, ", but the group's ranks are 0 to ", seat.size - 1);
  }
}

void check_paired(std::size_t outputs, std::size_t inputs) {
  if (outputs != inputs || inputs == 0) {
    refuse("there are ", outputs, " outputs for ", inputs, " inputs, but each needs one");
  }
}

Job broadcast_job(Seat seat, const Tensor& tensor, std::int64_t root) {
  check_peer("root", root, seat);
  const bool sends = root == seat.rank;
  (sends ? check_readable : check_writable)("tensor", tensor);
  const auto body = [=](Communicator& group, const CallOptions& options) {
    const Tensor data = sends ? packed(tensor) : landing_for(tensor);
    group.broadcast(buffer_of(data), static_cast<int>(root), options);
    if (!sends) deliver(data, tensor);
  };
  return {OpType::BROADCAST, "ringfold:broadcast", {tensor}, {tensor}, body};
}

Job all_reduce_job(const Tensors& tensors, const c10d::ReduceOp& op) {
  if (tensors.empty()) refuse("there is no tensor to reduce");
  Reduction reduction;
  for (const Tensor& tensor : tensors) {
    check_writable("tensor", tensor);
    reduction = reduction_of(op, tensor);
  }
  const auto body = [=](Communicator& group, const CallOptions& options) {
    const auto reduce = [&](const auto& target) {
      const Tensor data = packed(target);
      group.all_reduce(buffer_of(data), reduction, options);
      deliver(data, target);
    };
    if (worth_packing(tensors)) return reduce(tensors);
    for (const Tensor& tensor : tensors) reduce(tensor);
  };
  return {tensors.size() == 1 ? OpType::ALLREDUCE : OpType::ALLREDUCE_COALESCED,
          "ringfold:all_reduce", tensors, tensors, body};
}

Job reduce_job(Seat seat, const Tensor& tensor, std::int64_t root, const c10d::ReduceOp& op) {
  check_peer("root", root, seat);
  const bool receives = root == seat.rank;
  (receives ? check_writable : check_readable)("tensor", tensor);
  const Reduction reduction = reduction_of(op, tensor);
  const auto body = [=](Communicator& group, const CallOptions& options) {
    const Tensor data = packed(tensor);
    group.reduce(buffer_of(data), buffer_of(data), reduction, static_cast<int>(root), options);
    if (receives) deliver(data, tensor);
  };
  return {OpType::REDUCE, "ringfold:reduce", {tensor}, {tensor}, body};
}

Job all_gather_job(Seat seat, const Tensors& outputs, const Tensors& inputs) {
  check_paired(outputs.size(), inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    check_sides(outputs[i], inputs[i]);
    check_whole("output", outputs[i], inputs[i], seat);
  }
  const auto body = [=](Communicator& group, const CallOptions& options) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      Tensor share = packed(inputs[i]);
      const Tensor whole = landing_for(outputs[i]);
      if (clash(share, whole, seat.rank)) share = share.clone();
      group.all_gather(buffer_of(share), buffer_of(whole), options);
      deliver(whole, outputs[i]);
    }
  };
  return {OpType::_ALLGATHER_BASE, "ringfold:all_gather", inputs, outputs, body};
}

Job reduce_scatter_job(Seat seat, const Tensors& outputs, const Tensors& inputs,
                       const c10d::ReduceOp& op) {
  check_paired(outputs.size(), inputs.size());
  Reduction reduction;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    check_sides(outputs[i], inputs[i]);
    check_whole("input", inputs[i], outputs[i], seat);
    reduction = reduction_of(op, inputs[i]);
  }
  const auto body = [=](Communicator& group, const CallOptions& options) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      Tensor whole = packed(inputs[i]);
      const Tensor share = landing_for(outputs[i]);
      if (clash(share, whole, seat.rank)) whole = whole.clone();
      group.reduce_scatter(buffer_of(whole), buffer_of(share), reduction, options);
      deliver(share, outputs[i]);
    }
  };
  return {OpType::_REDUCE_SCATTER_BASE, "ringfold:reduce_scatter", inputs, outputs, body};
}

Job gather_job(Seat seat, const Tensor& output, const Tensor& input, std::int64_t root) {
  if (root != seat.rank) return gather_job(seat, TensorLists(), input, root);
  check_sides(output, input);
  check_whole("output", output, input, seat);
  const auto body = [=](Communicator& group, const CallOptions& options) {
    Tensor share = packed(input);
    const Tensor whole = landing_for(output);
    if (clash(share, whole, seat.rank)) share = share.clone();
    group.gather(buffer_of(share), buffer_of(whole), seat.rank, options);
    deliver(whole, output);
  };
  return {OpType::GATHER, "ringfold:gather", {input}, {output}, body};
}

Job all_to_all_job(Seat seat, const Tensor& output, const Tensor& input,
                   const Splits& output_splits, const Splits& input_splits) {
  check_sides(output, input);
  const auto sent = counts_of_rows("input", input, input_splits, seat);
  const auto received = counts_of_rows("output", output, output_splits, seat);
  check_own_share(received[seat.rank], sent[seat.rank]);
  const auto body = [=](Communicator& group, const CallOptions& options) {
    Tensor from = packed(input);
    const Tensor to = landing_for(output);
    if (overlap(from, to)) from = from.clone();
    // Always the uneven form, since a rank whose own shares are equal cannot know that all are.
    group.all_to_all_v(buffer_of(from), buffer_of(to), sent, received, options);
    deliver(to, output);
  };
  return {OpType::ALLTOALL_BASE, "ringfold:all_to_all", {input}, {output}, body};
}

void check_own_share(std::size_t in_output, std::size_t in_input) {
  if (in_output != in_input) {
    refuse("this rank's share has ", in_input, " elements in the input but ", in_output,
           " in the output");
  }
}

}  // namespace ringfold::pytorch
