#include "adapters/torch/backend.hpp"

#include <algorithm>
#include <cstdlib>

#include "adapters/torch/errors.hpp"
#include "adapters/torch/monitored_barrier.hpp"
#include "ringfold/error.hpp"

namespace ringfold::pytorch {

using Result = Backend::Result;

Backend::Backend(const Context& context, const Communicator& communicator, Timeout timeout)
    : c10d::Backend(communicator.rank(), communicator.size()),
      group_(context, communicator, timeout) {
  init();
}

c10::intrusive_ptr<Backend> Backend::subgroup(const std::vector<int>& ranks,
                                              const std::string& name, Timeout timeout) try {
  return c10::make_intrusive<Backend>(group_.context(), group_.communicator().subgroup(ranks, name),
                                      timeout);
} catch (...) {
  rethrow_for_python();
}

c10::intrusive_ptr<c10d::Backend> Backend::split(const c10::intrusive_ptr<c10d::Store>&,
                                                 const std::vector<int>& ranks,
                                                 const c10::intrusive_ptr<Options>& options) {
  if (std::find(ranks.begin(), ranks.end(), rank_) == ranks.end()) return {};
  // PyTorch passes its default as if it had been chosen.
  const char* setting = std::getenv("RINGFOLD_TIMEOUT");
  const bool chosen = options && (options->timeout != kBackendDefaultTimeout ||
                                  setting == nullptr || *setting == 0);
  // PyTorch's name for it may differ between ranks, which have made different groups before.
  return part(ranks, "", chosen ? Timeout(options->timeout) : std::nullopt);
}

c10::intrusive_ptr<Backend> Backend::part(const std::vector<int>& ranks, const std::string& name,
                                          Timeout timeout) {
  auto made = subgroup(ranks, name, timeout);
  made->coalesces_ = coalesces_;
  if (const auto device = getBoundDeviceId()) made->eagerConnectSingleDevice(*device);
  return made;
}

// The caller says who is left, so there is nothing to agree on.
c10::intrusive_ptr<c10d::Backend> Backend::shrink(const std::vector<std::int64_t>& excluded,
                                                  int flags,
                                                  const c10::intrusive_ptr<Options>& options) {
  constexpr int kShrinkAbort = 1;
  std::vector<int> ranks;
  for (int rank = 0; rank < size_; ++rank) {
    if (std::ranges::count(excluded, rank) == 0) ranks.push_back(rank);
  }
  if ((flags & kShrinkAbort) != 0) group_.abort("it is shrinking the group");
  return part(ranks, "shrunk", options ? Timeout(options->timeout) : group_.timeout());
}

std::vector<int> Backend::agree_on_lost_ranks(const std::vector<int>& excluded, Timeout timeout,
                                              bool allow_minority) try {
  Communicator all = group_.communicator();
  // A rank that waits for this one on a device would never come to agree.
  group_.abort_lanes("it is shrinking the group");
  const Communicator left =
      all.shrink({.exclude = excluded,
                  .timeout = timeout ? timeout_from(timeout) : group_.timeout(),
                  .allow_minority = allow_minority});
  std::vector<int> lost;
  for (int rank = 0; rank < size_; ++rank) {
    if (std::ranges::count(left.world_ranks(), all.world_ranks()[rank]) == 0) lost.push_back(rank);
  }
  throw_if_interrupted();
  return lost;
} catch (...) {
  rethrow_for_python();
}

c10::intrusive_ptr<Backend::Options> Backend::getBackendOptions() {
  auto options = c10::make_intrusive<Options>(getBackendName(),
                                              group_.timeout().value_or(kBackendDefaultTimeout));
  options->group_name = getGroupUid();
  return options;
}

c10d::ErrorType Backend::getError() try {
  group_.check();
  return c10d::ErrorType::SUCCESS;
} catch (const Error& error) {
  return error.code() == ErrorCode::timeout ? c10d::ErrorType::TIMEOUT
                                            : c10d::ErrorType::COMM_ERROR;
}

Result Backend::broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) {
  return run(options,
             [&] { return broadcast_job(seat(), only_tensor(tensors), options.rootRank); });
}

Result Backend::allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) {
  return run(options, [&] {
    const Tensor& tensor = only_tensor(tensors);
    return tensor.is_sparse() ? sparse_all_reduce_job(tensor, options.reduceOp)
                              : all_reduce_job(tensors, options.reduceOp);
  });
}

Result Backend::allreduce_coalesced(Tensors& tensors,
                                    const c10d::AllreduceCoalescedOptions& options) {
  return run(options, [&] { return all_reduce_job(tensors, options.reduceOp); });
}

Result Backend::reduce(Tensors& tensors, const c10d::ReduceOptions& options) {
  return run(options, [&] {
    return reduce_job(seat(), only_tensor(tensors), options.rootRank, options.reduceOp);
  });
}

Result Backend::allgather(TensorLists& outputs, Tensors& inputs,
                          const c10d::AllgatherOptions& options) {
  return run(options, [&] {
    only_tensor(inputs);
    return all_gather_job(seat(), outputs, inputs);
  });
}

Result Backend::_allgather_base(Tensor& output, Tensor& input,
                                const c10d::AllgatherOptions& options) {
  return run(options, [&] { return all_gather_job(seat(), Tensors{output}, Tensors{input}); });
}

Result Backend::allgather_coalesced(TensorLists& outputs_by_rank, Tensors& inputs,
                                    const c10d::AllgatherOptions& options) {
  return run(options, [&] {
    TensorLists outputs(inputs.size());
    for (const Tensors& of_rank : outputs_by_rank) {
      check_paired(of_rank.size(), inputs.size());
      for (std::size_t i = 0; i < inputs.size(); ++i) outputs[i].push_back(of_rank[i]);
    }
    return all_gather_job(seat(), outputs, inputs);
  });
}

Result Backend::allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                                const c10d::AllgatherOptions& options) {
  return run(options, [&] { return all_gather_job(seat(), outputs, inputs); });
}

Result Backend::gather(TensorLists& outputs, Tensors& inputs, const c10d::GatherOptions& options) {
  return run(options,
             [&] { return gather_job(seat(), outputs, only_tensor(inputs), options.rootRank); });
}

Result Backend::scatter(Tensors& outputs, TensorLists& inputs,
                        const c10d::ScatterOptions& options) {
  return run(options,
             [&] { return scatter_job(seat(), only_tensor(outputs), inputs, options.rootRank); });
}

Result Backend::reduce_scatter(Tensors& outputs, TensorLists& inputs,
                               const c10d::ReduceScatterOptions& options) {
  return run(options,
             [&] { return reduce_scatter_job(seat(), outputs, inputs, options.reduceOp); });
}

Result Backend::_reduce_scatter_base(Tensor& output, Tensor& input,
                                     const c10d::ReduceScatterOptions& options) {
  return run(options, [&] {
    return reduce_scatter_job(seat(), Tensors{output}, Tensors{input}, options.reduceOp);
  });
}

Result Backend::reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                                const c10d::ReduceScatterOptions& options) {
  return run(options,
             [&] { return reduce_scatter_job(seat(), outputs, inputs, options.reduceOp); });
}

Result Backend::alltoall(Tensors& outputs, Tensors& inputs, const c10d::AllToAllOptions& options) {
  return run(options, [&] { return all_to_all_job(seat(), outputs, inputs); });
}

Result Backend::alltoall_base(Tensor& output, Tensor& input, Splits& output_splits,
                              Splits& input_splits, const c10d::AllToAllOptions& options) {
  return run(options,
             [&] { return all_to_all_job(seat(), output, input, output_splits, input_splits); });
}

void Backend::monitoredBarrier(const c10d::BarrierOptions& options, bool wait_all_ranks) try {
  const auto own = group_.timeout().value_or(kBackendDefaultTimeout);
  Communicator communicator = group_.communicator();
  monitored_barrier(communicator, options.timeout.count() < 0 ? own : options.timeout, own,
                    wait_all_ranks);
  throw_if_interrupted();
} catch (...) {
  rethrow_for_python();
}

}  // namespace ringfold::pytorch
