#pragma once

// For loops that must not swamp what is timed beside them.
#if defined(__x86_64__)
#define PEERS_VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define PEERS_VECTORISED
#endif
