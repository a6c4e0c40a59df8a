// The instruction sets that the kernels are compiled for. Include it before any Highway header.
//
// Highway compiles a .cpp file once per set by including it again. The *_inl.hpp headers take part
// in that, so their guards toggle from one set to the next.
#pragma once

// A vector is either one lane or at least 128 bits, and its size is known at compile time. The bit
// above HWY_NEON is NEON without AES, the Arm baseline of newer Highway releases.
#define HWY_BROKEN_EMU128 1
#define HWY_DISABLED_TARGETS \
  (~(HWY_SCALAR | HWY_SSE4 | HWY_AVX2 | HWY_AVX3 | HWY_NEON | (HWY_NEON << 1)))

// Only x86 chooses at run time. The kernels need no AES, which some virtual machines hide.
#if defined(__x86_64__) || defined(__i386__)
#define HWY_DISABLE_PCLMUL_AES
#else
#define HWY_COMPILE_ONLY_STATIC
#endif

// Highway's assertions call into its library, which is not linked.
#define HWY_IS_DEBUG_BUILD 0
