// The kernels that run plans and batches.

#include "cuda/kernels/interpreter.hpp"

#include <cuda_runtime.h>

#include <utility>

#include "cuda/kernels/work.cuh"

namespace ringfold::detail::device {

template <typename Class>
__global__ void __launch_bounds__(kMaxThreads, 1)
    run_collective(const __grid_constant__ CollectiveArguments call) {
  __shared__ Shared shared;
  Block block(call.setting, shared);
  auto* const cursors = block.take_anywhere<Cursor>(call.code.lanes);
  const PlanWork work(call, block);
  if (block.enter()) {
    work.cut();
    if (block.resume()) {
      Watch watch(block);
      watch.name(call.envelope[0] + shared.call_number, call.counts_by_pair ? 0 : call.envelope[1],
                 call.envelope[2]);
      run_lanes<Class>(block, watch, work, cursors, call.code.lanes);
      block.suspend();
    }
  }
  block.leave();
}

// The jobs of a batch only copy.
struct NoArithmetic {
  __device__ static void reduce(const ReduceJob& /*job*/) {}
};

__global__ void __launch_bounds__(kMaxThreads, 1)
    run_batch(const __grid_constant__ BatchArguments batch) {
  __shared__ Shared shared;
  Block block(batch.setting, shared);
  auto* const cursors = block.take_anywhere<Cursor>(batch.lanes);
  if (block.enter()) {
    const BatchWork work(batch, block);
    if (block.resume()) {
      Watch watch(block);
      run_lanes<NoArithmetic>(block, watch, work, cursors, batch.lanes);
      block.suspend();
    }
  }
  block.leave();
}

// It takes the gate for its launch, so that no other one can be reading the table.
__global__ void __launch_bounds__(kMaxThreads)
    fill_table(const __grid_constant__ FillArguments fill) {
  const bool refused = threadIdx.x == 0 && !pass_gate(*fill.ledger, *fill.status, fill.serial, 0);
  if (__syncthreads_or(refused) == 0) copy_items(fill.to, fill.words, fill.word_count);
}

namespace {

using Classes = std::make_index_sequence<kTypeClassCount>;

template <std::size_t... kIndex>
const void* kernel_of(std::size_t index, std::index_sequence<kIndex...> /*classes*/) {
  const void* const kernels[] = {
      reinterpret_cast<const void*>(run_collective<TypeClass<kIndex>>)...};
  return kernels[index];
}

template <std::size_t... kIndex>
cudaError_t load_all(std::index_sequence<kIndex...> /*classes*/) {
  cudaError_t error = cudaSuccess;
  const auto load = [&](auto* kernel) {
    cudaFuncAttributes attributes{};
    if (error == cudaSuccess) error = cudaFuncGetAttributes(&attributes, kernel);
  };
  (load(run_collective<TypeClass<kIndex>>), ...);
  load(run_batch);
  load(fill_table);
  return error;
}

}  // namespace

const void* collective_kernel(DataType type) { return kernel_of(class_of(type), Classes()); }
const void* batch_kernel() { return reinterpret_cast<const void*>(run_batch); }
const void* fill_kernel() { return reinterpret_cast<const void*>(fill_table); }

cudaError_t load_interpreter() { return load_all(Classes()); }

}  // namespace ringfold::detail::device
