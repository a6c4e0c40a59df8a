// The collectives that take a tensor for each rank. Lists travel through one packed copy.

#include <algorithm>

#include "adapters/torch/collectives.hpp"
#include "adapters/torch/errors.hpp"

namespace ringfold::pytorch {
namespace {

using Check = void (*)(const char*, const Tensor&);

void check_list(const char* name, const Tensors& list, Check check, const Tensor& model,
                Seat seat) {
  if (std::ssize(list) != seat.size) {
    refuse("the ", name, " list has ", list.size(), " tensors, for ", seat.size, " ranks");
  }
  for (const Tensor& tensor : list) {
    check(name, tensor);
    check_alike(name, tensor, model);
  }
}

// Only the root has one, and the others cannot know of shares that differ.
Tensors list_of_root(const char* name, const TensorLists& lists, Check check, const Tensor& share,
                     std::int64_t root, Seat seat) {
  check_peer("root", root, seat);
  if (root != seat.rank) return {};
  check_paired(lists.size(), 1);
  check_list(name, lists.front(), check, share, seat);
  for (const Tensor& tensor : lists.front()) {
    if (tensor.numel() != share.numel()) {
      refuse("the ", name, " list has a tensor of ", tensor.numel(),
             " elements, but this rank's share has ", share.numel());
    }
  }
  return lists.front();
}

bool are_equal(const std::vector<std::size_t>& counts) {
  return std::count(counts.begin(), counts.end(), counts.front()) == std::ssize(counts);
}

Tensors flattened(const TensorLists& lists) {
  Tensors all;
  for (const Tensors& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

}  // namespace

Job all_gather_job(Seat seat, const TensorLists& outputs, const Tensors& inputs) {
  check_paired(outputs.size(), inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    check_readable("input", inputs[i]);
    check_list("output", outputs[i], check_writable, inputs[i], seat);
    check_own_share(outputs[i][seat.rank].numel(), inputs[i].numel());
  }
  const auto body = [=](Communicator& group, const CallOptions& options) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Tensor share = packed(inputs[i]);
      const Tensor whole = landing_for(outputs[i]);
      if (const auto counts = counts_of(outputs[i]); are_equal(counts)) {
        group.all_gather(buffer_of(share), buffer_of(whole), options);
      } else {
        group.all_gather_v(buffer_of(share), buffer_of(whole), counts, options);
      }
      deliver(whole, outputs[i]);
    }
  };
  return {c10d::OpType::ALLGATHER, "ringfold:all_gather", inputs, flattened(outputs), body};
}

Job reduce_scatter_job(Seat seat, const Tensors& outputs, const TensorLists& inputs,
                       const c10d::ReduceOp& op) {
  const Tensor& output = only_tensor(outputs);
  check_paired(1, inputs.size());
  const Tensors& list = inputs.front();
  check_writable("output", output);
  check_list("input", list, check_readable, output, seat);
  check_own_share(output.numel(), list[seat.rank].numel());
  const Reduction reduction = reduction_of(op, output);
  const auto body = [=](Communicator& group, const CallOptions& options) {
    const Tensor whole = packed(list);
    const Tensor share = landing_for(output);
    if (const auto counts = counts_of(list); are_equal(counts)) {
      group.reduce_scatter(buffer_of(whole), buffer_of(share), reduction, options);
    } else {
      group.reduce_scatter_v(buffer_of(whole), buffer_of(share), counts, reduction, options);
    }
    deliver(share, output);
  };
  return {c10d::OpType::REDUCE_SCATTER, "ringfold:reduce_scatter", list, outputs, body};
}

Job gather_job(Seat seat, const TensorLists& outputs, const Tensor& input, std::int64_t root) {
  check_readable("input", input);
  const Tensors list = list_of_root("output", outputs, check_writable, input, root, seat);
  const auto body = [=](Communicator& group, const CallOptions& options) {
    const Tensor share = packed(input);
    const Tensor whole = list.empty() ? share : landing_for(list);
    group.gather(buffer_of(share), buffer_of(whole), static_cast<int>(root), options);
    deliver(whole, list);
  };
  return {c10d::OpType::GATHER, "ringfold:gather", {input}, list, body};
}

Job scatter_job(Seat seat, const Tensor& output, const TensorLists& inputs, std::int64_t root) {
  check_writable("output", output);
  const Tensors list = list_of_root("input", inputs, check_readable, output, root, seat);
  const auto body = [=](Communicator& group, const CallOptions& options) {
    const Tensor share = landing_for(output);
    const Tensor whole = list.empty() ? share : packed(list);
    group.scatter(buffer_of(whole), buffer_of(share), static_cast<int>(root), options);
    deliver(share, output);
  };
  return {c10d::OpType::SCATTER, "ringfold:scatter", list, {output}, body};
}

Job all_to_all_job(Seat seat, const Tensors& outputs, const Tensors& inputs) {
  check_paired(outputs.size(), inputs.size());
  check_list("input", inputs, check_readable, inputs.front(), seat);
  check_list("output", outputs, check_writable, inputs.front(), seat);
  check_own_share(outputs[seat.rank].numel(), inputs[seat.rank].numel());
  const auto body = [=](Communicator& group, const CallOptions& options) {
    const Tensor from = packed(inputs);
    const Tensor to = landing_for(outputs);
    group.all_to_all_v(buffer_of(from), buffer_of(to), counts_of(inputs), counts_of(outputs),
                       options);
    deliver(to, outputs);
  };
  return {c10d::OpType::ALLTOALL, "ringfold:all_to_all", inputs, outputs, body};
}

}  // namespace ringfold::pytorch
