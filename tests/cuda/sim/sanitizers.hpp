// What the simulator tells the sanitizers. Each function does nothing where its sanitizer is
// absent.
//
// ThreadSanitizer must see exactly the order that CUDA promises. So the simulator is compiled
// without it, hides its own lock, and states each promise with publish() and observe().
#pragma once

#include <cstddef>

#pragma GCC visibility push(default)
extern "C" {
[[gnu::weak]] void __asan_poison_memory_region(const volatile void*, std::size_t);
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void*, std::size_t);
[[gnu::weak]] void __sanitizer_start_switch_fiber(void**, const void*, std::size_t);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void*, const void**, std::size_t*);
[[gnu::weak]] void __tsan_acquire(void*);
[[gnu::weak]] void __tsan_release(void*);
[[gnu::weak]] void* __tsan_get_current_fiber();
[[gnu::weak]] void* __tsan_create_fiber(unsigned);
[[gnu::weak]] void __tsan_destroy_fiber(void*);
[[gnu::weak]] void __tsan_switch_to_fiber(void*, unsigned);
[[gnu::weak]] void AnnotateIgnoreSyncBegin(const char*, int);
[[gnu::weak]] void AnnotateIgnoreSyncEnd(const char*, int);
[[gnu::weak]] void AnnotateIgnoreWritesBegin(const char*, int);
[[gnu::weak]] void AnnotateIgnoreWritesEnd(const char*, int);
}
#pragma GCC visibility pop

namespace ringfold::test::sim {

inline void poison(const void* begin, std::size_t bytes) {
  if (__asan_poison_memory_region) __asan_poison_memory_region(begin, bytes);
}
inline void unpoison(const void* begin, std::size_t bytes) {
  if (__asan_unpoison_memory_region) __asan_unpoison_memory_region(begin, bytes);
}

// What precedes publish(token) happens before what follows a later observe(token).
inline void publish(void* token) {
  if (__tsan_release) __tsan_release(token);
}
inline void observe(void* token) {
  if (__tsan_acquire) __tsan_acquire(token);
}

inline void hide_synchronization(bool hide) {
  if (AnnotateIgnoreSyncBegin) (hide ? AnnotateIgnoreSyncBegin : AnnotateIgnoreSyncEnd)("", 0);
}
// Reads as well, despite the name.
inline void hide_accesses(bool hide) {
  if (AnnotateIgnoreWritesBegin)
    (hide ? AnnotateIgnoreWritesBegin : AnnotateIgnoreWritesEnd)("", 0);
}

}  // namespace ringfold::test::sim
