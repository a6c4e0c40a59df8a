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
ScaleKernel find_float_scale(DataType type);
ScaleKernel find_integer_scale(DataType type);
void copy_ahead(const ReduceJob& job);
void stream(std::byte* to, const std::byte* from, std::size_t bytes);

static ReduceKernel find_kernel(DataType type, Op op) {
  return is_floating(type) ? find_float_kernel(type, op) : find_integer_kernel(type, op);
}

static ScaleKernel find_scale(DataType type) {
  return is_floating(type) ? find_float_scale(type) : find_integer_scale(type);
}

}  // namespace ringfold::detail::HWY_NAMESPACE

#if HWY_ONCE
#if HWY_ARCH_X86
#include <cpuid.h>
#endif

namespace ringfold::detail {
namespace {

#if HWY_ARCH_X86
// Not every supported compiler's __builtin_cpu_supports knows this one.
bool has_f16c() {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
}
#endif

#define RINGFOLD_SET(name, OF) \
  KernelSet { name, OF(find_kernel), OF(find_scale), OF(copy_ahead), OF(stream) }

std::vector<KernelSet> runnable_sets() {
  std::vector<KernelSet> sets;
#if HWY_ARCH_X86
  __builtin_cpu_init();
  const bool sse4 = __builtin_cpu_supports("sse4.2");
  const bool avx2 = sse4 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
                    __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("fma") && has_f16c();
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd");
  if (avx512) sets.push_back(RINGFOLD_SET("avx512", HWY_CHOOSE_AVX3));
  if (avx2) sets.push_back(RINGFOLD_SET("avx2", HWY_CHOOSE_AVX2));
  if (sse4) sets.push_back(RINGFOLD_SET("sse4", HWY_CHOOSE_SSE4));
  // Highway leaves out the sets below the one that the whole build assumes.
  std::erase_if(sets, [](const KernelSet& set) { return set.find == nullptr; });
#endif
#if HWY_STATIC_TARGET == HWY_SCALAR
  sets.push_back(RINGFOLD_SET("scalar", HWY_STATIC_DISPATCH));
#elif HWY_ARCH_ARM
  sets.push_back(RINGFOLD_SET("neon", HWY_STATIC_DISPATCH));
#endif
  return sets;
}

}  // namespace

const std::vector<KernelSet>& kernel_sets() {
  // Never destroyed: calls may go on while the process exits.
  static const auto& sets = *new std::vector<KernelSet>(runnable_sets());
  return sets;
}

}  // namespace ringfold::detail
#endif
