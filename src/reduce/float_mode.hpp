#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#elif !defined(__aarch64__)
#include <cfenv>
#endif

namespace ringfold::detail {

// While it lives, this thread rounds to nearest even, keeps denormals and traps on nothing, even
// if the host program has asked otherwise (as -ffast-math and torch.set_flush_denormal do).
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    if (saved_ != kDefault) [[unlikely]]
      write(kDefault);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() {
    if (saved_ != kDefault) [[unlikely]]
      write(saved_);
  }

 private:
#if defined(__x86_64__)
  static constexpr std::uint64_t kDefault = 0x1f80;
  static constexpr unsigned kStickyFlags = 0x3f;
  static std::uint64_t read() { return _mm_getcsr() & ~kStickyFlags; }
  static void write(std::uint64_t mode) {
    _mm_setcsr(static_cast<unsigned>(mode) | (_mm_getcsr() & kStickyFlags));
  }
#elif defined(__aarch64__)
  static constexpr std::uint64_t kDefault = 0;
  static std::uint64_t read() {
    std::uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
  static constexpr std::uint64_t kDefault = FE_TONEAREST;
  static std::uint64_t read() { return static_cast<std::uint64_t>(std::fegetround()); }
  static void write(std::uint64_t mode) { std::fesetround(static_cast<int>(mode)); }
#endif

  std::uint64_t saved_ = read();
};

}  // namespace ringfold::detail
