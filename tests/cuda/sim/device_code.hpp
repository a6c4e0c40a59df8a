// Included ahead of every simulated .cu file, to stand for what nvcc builds in.
#pragma once

// A block is an OS thread, and its CUDA threads are fibers of that thread.
#define __shared__ static thread_local
#define __launch_bounds__(...)
// Empty, because the standard library writes __attribute__((__noinline__)).
#define __noinline__

#include <cuda_runtime.h>

#include <bit>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "kernel_abi.hpp"

namespace ringfold::test::sim {

template <class... Arguments>
void call_kernel(const void* kernel, void* const* arguments) {
  [[maybe_unused]] static thread_local const void* volatile touched;
  if (kernel == nullptr) {
    touched = arguments;
    return;
  }
  const auto function = reinterpret_cast<void (*)(Arguments...)>(const_cast<void*>(kernel));
  [&]<std::size_t... index>(std::index_sequence<index...>) {
    function(*static_cast<const Arguments*>(arguments[index])...);
  }
  (std::index_sequence_for<Arguments...>{});
}

template <class... Arguments>
const void* registered(void (*kernel)(Arguments...)) {
  static_assert((std::is_trivially_copyable_v<Arguments> && ...));
  const auto* address = reinterpret_cast<const void*>(kernel);
  // NOLINTNEXTLINE(bugprone-sizeof-expression): an argument may well be a pointer to a struct
  register_kernel(address, call_kernel<Arguments...>, {sizeof(Arguments)...});
  return address;
}

}  // namespace ringfold::test::sim

// More specialised than NVIDIA's typed overloads, which lose the types of the arguments.
template <class... Arguments>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, void (*kernel)(Arguments...)) {
  return cudaFuncGetAttributes(attributes, ringfold::test::sim::registered(kernel));
}

template <class... Arguments>
cudaError_t cudaLaunchKernel(void (*kernel)(Arguments...), dim3 grid, dim3 block, void** arguments,
                             std::size_t shared_bytes = 0, cudaStream_t stream = nullptr) {
  return cudaLaunchKernel(ringfold::test::sim::registered(kernel), grid, block, arguments,
                          shared_bytes, stream);
}

template <class... Arguments>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, void (*kernel)(Arguments...),
                                                          int threads, std::size_t shared_bytes) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(
      blocks, ringfold::test::sim::registered(kernel), threads, shared_bytes);
}

inline constexpr int warpSize = 32;

inline void __syncthreads(int line = __builtin_LINE()) {
  ringfold::test::sim::block_barrier(false, line);
}
inline int __syncthreads_count(int predicate, int line = __builtin_LINE()) {
  return ringfold::test::sim::block_barrier(predicate != 0, line).yes;
}
inline int __syncthreads_or(int predicate, int line = __builtin_LINE()) {
  return __syncthreads_count(predicate, line) != 0;
}
inline int __syncthreads_and(int predicate, int line = __builtin_LINE()) {
  const auto votes = ringfold::test::sim::block_barrier(predicate != 0, line);
  return votes.yes == votes.cast;
}

inline void __nanosleep(unsigned nanoseconds) { ringfold::test::sim::nap(nanoseconds); }
[[noreturn]] inline void __trap() { ringfold::test::sim::die("a kernel trapped"); }
inline long long clock64() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

// ThreadSanitizer sees no order in a fence: put acquire and release on the flag itself.
inline void __threadfence_block() { ringfold::test::sim::memory_fence(); }
inline void __threadfence() { ringfold::test::sim::memory_fence(); }
inline void __threadfence_system() { ringfold::test::sim::memory_fence(); }

// A cache hint orders nothing, so these are plain accesses.
#define RINGFOLD_SIM_LOAD(name)                                             \
  template <class T>                                                        \
  T name(const T* from) {                                                   \
    const T& checked = *from; /* Clang checks no plain copy of a struct. */ \
    return checked;                                                         \
  }
RINGFOLD_SIM_LOAD(__ldg)
RINGFOLD_SIM_LOAD(__ldca)
RINGFOLD_SIM_LOAD(__ldcg)
RINGFOLD_SIM_LOAD(__ldcs)
RINGFOLD_SIM_LOAD(__ldcv)
RINGFOLD_SIM_LOAD(__ldlu)
#undef RINGFOLD_SIM_LOAD

#define RINGFOLD_SIM_STORE(name)                                       \
  template <class T>                                                   \
  void name(std::add_pointer_t<std::type_identity_t<T>> to, T value) { \
    *to = value;                                                       \
  }
RINGFOLD_SIM_STORE(__stcg)
RINGFOLD_SIM_STORE(__stcs)
RINGFOLD_SIM_STORE(__stwb)
RINGFOLD_SIM_STORE(__stwt)
#undef RINGFOLD_SIM_STORE

template <class T>
T atomicAdd(T* at, std::type_identity_t<T> value) {
  return __atomic_fetch_add(at, value, __ATOMIC_RELAXED);
}
template <class T>
T atomicOr(T* at, std::type_identity_t<T> value) {
  return __atomic_fetch_or(at, value, __ATOMIC_RELAXED);
}
template <class T>
T atomicExch(T* at, std::type_identity_t<T> value) {
  return __atomic_exchange_n(at, value, __ATOMIC_RELAXED);
}
template <class T>
T atomicCAS(T* at, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  __atomic_compare_exchange_n(at, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
}

inline unsigned __float_as_uint(float x) { return std::bit_cast<unsigned>(x); }
inline int __float_as_int(float x) { return std::bit_cast<int>(x); }
inline float __uint_as_float(unsigned x) { return std::bit_cast<float>(x); }
inline float __int_as_float(int x) { return std::bit_cast<float>(x); }
inline long long __double_as_longlong(double x) { return std::bit_cast<long long>(x); }
inline double __longlong_as_double(long long x) { return std::bit_cast<double>(x); }

inline float __fadd_rn(float x, float y) { return x + y; }
inline float __fmul_rn(float x, float y) { return x * y; }
inline float __fdiv_rn(float x, float y) { return x / y; }
inline double __dadd_rn(double x, double y) { return x + y; }
inline double __dmul_rn(double x, double y) { return x * y; }
inline double __ddiv_rn(double x, double y) { return x / y; }

inline int __popc(unsigned x) { return std::popcount(x); }
inline int __popcll(unsigned long long x) { return std::popcount(x); }
inline int __clz(int x) { return std::countl_zero(static_cast<unsigned>(x)); }
inline int __clzll(long long x) { return std::countl_zero(static_cast<unsigned long long>(x)); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline unsigned __umulhi(unsigned x, unsigned y) { return (std::uint64_t{x} * y) >> 32; }
inline unsigned long long __umul64hi(unsigned long long x, unsigned long long y) {
  return (__uint128_t{x} * y) >> 64;
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (std::uint64_t{high} << 32 | low) >> (shift & 31);
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return (std::uint64_t{high} << 32 | low) << (shift & 31) >> 32;
}

template <class T>
requires std::is_integral_v<T> T min(T x, T y) { return y < x ? y : x; }
template <class T>
requires std::is_integral_v<T> T max(T x, T y) { return x < y ? y : x; }
