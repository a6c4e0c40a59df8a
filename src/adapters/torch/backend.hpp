#pragma once

#include <torch/version.h>

#include <string>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <vector>

#include "adapters/torch/group.hpp"

namespace ringfold::pytorch {

// PyTorch's interface, call by call. Its newer names for the single-tensor calls forward to these.
class Backend final : public c10d::Backend {
 public:
  using Result = c10::intrusive_ptr<c10d::Work>;

  Backend(const Context& context, const Communicator& communicator, Timeout timeout);
  Backend(const Context& context, Timeout timeout) : Backend(context, context.world(), timeout) {}

  // Until then a batch of messages gives a work for each, as it does on Gloo.
  void stand_in_for_nccl() { coalesces_ = true; }

  // Only the listed ranks call it.
  c10::intrusive_ptr<Backend> subgroup(const std::vector<int>& ranks, const std::string& name,
                                       Timeout timeout);
  Statistics statistics() const { return group_.statistics(); }
  std::vector<std::string> recent_calls() const { return group_.context().recent_calls(); }
  // Collective among the ranks that are left. It ends the group, and all get the same answer.
  std::vector<int> agree_on_lost_ranks(const std::vector<int>& excluded, Timeout timeout,
                                       bool allow_minority);
  void abort_because(const std::string& reason) { group_.abort(reason); }

  const std::string getBackendName() const override { return "ringfold"; }
  c10::intrusive_ptr<Options> getBackendOptions() override;
  std::uint64_t getSequenceNumberForGroup() override { return group_.sequence(); }
  void setSequenceNumberForGroup() override {}
  void setTimeout(std::chrono::milliseconds timeout) override { group_.set_timeout(timeout); }
  c10d::ErrorType getError() override;

  Result broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) override;
  Result allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) override;
  Result allreduce_sparse(Tensors& tensors, const c10d::AllreduceOptions& options) override {
    return allreduce(tensors, options);
  }
  Result allreduce_coalesced(Tensors& tensors,
                             const c10d::AllreduceCoalescedOptions& options) override;
  Result reduce(Tensors& tensors, const c10d::ReduceOptions& options) override;
  Result allgather(TensorLists& outputs, Tensors& inputs,
                   const c10d::AllgatherOptions& options) override;
  Result _allgather_base(Tensor& output, Tensor& input,
                         const c10d::AllgatherOptions& options) override;
  Result allgather_coalesced(TensorLists& outputs_by_rank, Tensors& inputs,
                             const c10d::AllgatherOptions& options) override;
  Result allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                         const c10d::AllgatherOptions& options) override;
  Result gather(TensorLists& outputs, Tensors& inputs, const c10d::GatherOptions& options) override;
#if TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR >= 214
  Result gather_single(Tensor& output, Tensor& input, const c10d::GatherOptions& options) override {
    return run(options, [&] { return gather_job(seat(), output, input, options.rootRank); });
  }
#endif
  Result scatter(Tensors& outputs, TensorLists& inputs,
                 const c10d::ScatterOptions& options) override;
  Result reduce_scatter(Tensors& outputs, TensorLists& inputs,
                        const c10d::ReduceScatterOptions& options) override;
  Result _reduce_scatter_base(Tensor& output, Tensor& input,
                              const c10d::ReduceScatterOptions& options) override;
  Result reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                         const c10d::ReduceScatterOptions& options) override;
  Result alltoall(Tensors& outputs, Tensors& inputs, const c10d::AllToAllOptions& options) override;
  Result alltoall_base(Tensor& output, Tensor& input, Splits& output_splits, Splits& input_splits,
                       const c10d::AllToAllOptions& options) override;
  Result barrier(const c10d::BarrierOptions& options) override {
    return group_.barrier({options.asyncOp, options.timeout});
  }
  void monitoredBarrier(const c10d::BarrierOptions& options, bool wait_all_ranks) override;

  Result send(Tensors& tensors, int destination, int tag) override {
    return group_.message({true, only_tensor(tensors), destination, tag});
  }
  Result recv(Tensors& tensors, int source, int tag) override {
    return group_.message({false, only_tensor(tensors), source, tag});
  }
  Result recvAnysource(Tensors& tensors, int tag) override {
    return group_.message({false, only_tensor(tensors), std::nullopt, tag});
  }

  bool supportsCoalescing() const override { return coalesces_; }
  void startCoalescing() override { group_.begin_batch(); }
  Result endCoalescing() override { return group_.end_batch(); }

  bool supportsSplitting() const override { return true; }
  c10::intrusive_ptr<c10d::Backend> split(const c10::intrusive_ptr<c10d::Store>& store,
                                          const std::vector<int>& ranks,
                                          const c10::intrusive_ptr<Options>& options) override;
  bool supportsShrinking() const override { return true; }
  c10::intrusive_ptr<c10d::Backend> shrink(const std::vector<std::int64_t>& excluded, int flags,
                                           const c10::intrusive_ptr<Options>& options) override;
  void eagerConnectSingleDevice(at::Device device) override {
    if (device.is_cuda()) group_.prepare(device);
  }

  void waitForPendingWorks() override { group_.drain(); }
  void abort() override { group_.abort("its process group was aborted"); }
  void shutdown() override { group_.close(); }

 private:
  Seat seat() const { return {rank_, size_}; }
  // A subgroup that is set up as this one is.
  c10::intrusive_ptr<Backend> part(const std::vector<int>& ranks, const std::string& name,
                                   Timeout timeout);

  template <typename CallSettings>
  Result run(const CallSettings& options, c10::function_ref<Job()> make_job) {
    return group_.collective(make_job, {options.asyncOp, options.timeout});
  }

  bool coalesces_ = false;
  Group group_;
};

}  // namespace ringfold::pytorch
