#pragma once

namespace ringfold::detail {

// Takes a cache line for writing ahead of time. To read another core's line and then write it
// would otherwise cost two trips.
[[gnu::always_inline]] inline void claim_line(const void* address) {
#if defined(__x86_64__)
  // The builtin asks for writing only where the whole build assumes a newer processor.
  asm volatile("prefetchw %0" : : "m"(*static_cast<const char*>(address)));
#else
  __builtin_prefetch(address, 1);
#endif
}

}  // namespace ringfold::detail
