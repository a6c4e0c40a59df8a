// The data mover: many sources, reduced, to many destinations, with the bits of the CPU's kernels.
//
// The operation is chosen outside the loops, as a reduction, which has:
//
//   Value                  a pack's partial results, as Registers
//   widen(pack)            memory to Value
//   combine(left, right)   on one register of two Values
//   finish(value)          Value to memory: divides and rounds
//   kCommon                true for sums, which get more loops, and have
//   scale(pack, factor)
#pragma once

#include <cstdint>

#include "cuda/kernels/float_arithmetic.cuh"
#include "cuda/kernels/integer_arithmetic.cuh"
#include "cuda/kernels/passes.cuh"
#include "cuda/kernels/reduce_job.hpp"
#include "cuda/kernels/type_classes.hpp"

namespace ringfold::detail::device {

template <typename Reduction>
__device__ inline void reduce_pass(const ReduceJob& job, const Reduction& reduction) {
  ReducePass<Reduction>(job, reduction).run();
}

template <typename Unsigned>
struct IntegerClass {
  __device__ static void reduce(const ReduceJob& job) {
    switch (job.op) {
      case Op::product: return reduce_pass(job, IntegerProduct<Unsigned>());
      case Op::min:
      case Op::max: return reduce_pass(job, IntegerExtreme<Unsigned>(job));
      case Op::bit_and:
      case Op::bit_or:
      case Op::bit_xor: return reduce_pass(job, Bitwise(job.op));
      default: return reduce_pass(job, IntegerSum<Unsigned>(job));
    }
  }
};

template <typename Format>
struct FloatClass {
  __device__ static void reduce(const ReduceJob& job) {
    switch (job.op) {
      case Op::product: return reduce_pass(job, FloatProduct<Format>());
      case Op::min:
      case Op::max: return reduce_pass(job, FloatExtreme<Format>(job));
      default: return reduce_pass(job, FloatSum<Format>(job));
    }
  }
};

struct Integer8Class : IntegerClass<std::uint8_t> {};
struct Integer16Class : IntegerClass<std::uint16_t> {};
struct Integer32Class : IntegerClass<std::uint32_t> {};
struct Integer64Class : IntegerClass<std::uint64_t> {};
struct Float16Class : FloatClass<PairedFormat<Float16Pair>> {};
struct BFloat16Class : FloatClass<PairedFormat<BFloat16Pair>> {};
struct Float32Class : FloatClass<NativeFormat<float>> {};
struct Float64Class : FloatClass<NativeFormat<double>> {};

struct BooleanClass {
  __device__ static void reduce(const ReduceJob& job) { reduce_pass(job, Logical(job.op)); }
};

// All threads of a one-dimensional block, of any size, call it with the same job. Unless the job
// only copies, Class is TypeClass<class_of(job.type)>, and supports(job.type, job.op) holds.
//
// It has no barrier, and which thread moves which byte is its own affair. So the caller needs one
// barrier before, and another before anyone reads the results or changes the job or its arrays.
// It is large and is inlined: call it from one place in a kernel.
template <typename Class>
__device__ inline void reduce_copy(const ReduceJob& job) {
  if (job.only_copies) {
    copy_pass(job);
  } else {
    Class::reduce(job);
  }
}

}  // namespace ringfold::detail::device
