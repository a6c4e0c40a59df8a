// Which of the compiled instruction sets this processor runs.

#include "reduce/reduce.hpp"
#include "reduce/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reduce/kernel_sets.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

namespace ringfold::detail::HWY_NAMESPACE {

ReduceKernel find_float_kernel(DataType type, Op op);
ReduceKernel find_integer_kernel(DataType type, Op op);

static ReduceKernel find_kernel(DataType type, Op op) {
  return is_floating(type) ? find_float_kernel(type, op) : find_integer_kernel(type, op);
}

}  // namespace ringfold::detail::HWY_NAMESPACE

#if HWY_ONCE
namespace ringfold::detail {
namespace {

std::vector<KernelSet> runnable_sets() {
  // `find` is null for a set that was not compiled.
  const std::pair<std::int64_t, KernelSet> candidates[] = {
    {HWY_AVX3, {"avx512", HWY_CHOOSE_AVX3(find_kernel)}},
    {HWY_AVX2, {"avx2", HWY_CHOOSE_AVX2(find_kernel)}},
    {HWY_SSE4, {"sse4", HWY_CHOOSE_SSE4(find_kernel)}},
#if HWY_ARCH_ARM_A64
    {HWY_STATIC_TARGET, {"neon", HWY_STATIC_DISPATCH(find_kernel)}},
#elif HWY_STATIC_TARGET == HWY_SCALAR
    {HWY_SCALAR, {"scalar", HWY_STATIC_DISPATCH(find_kernel)}},
#endif
  };
  const std::int64_t runnable = hwy::SupportedTargets() | HWY_STATIC_TARGET;
  std::vector<KernelSet> sets;
  for (const auto& [target, set] : candidates)
    if (set.find != nullptr && (runnable & target) != 0) sets.push_back(set);
  return sets;
}

}  // namespace

const std::vector<KernelSet>& kernel_sets() {
  static const std::vector<KernelSet> sets = runnable_sets();
  return sets;
}

}  // namespace ringfold::detail
#endif
