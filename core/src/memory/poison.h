#pragma once

// Tells AddressSanitizer which parts of an allocator's memory no caller owns, and keeps from
// ThreadSanitizer what it would take for a race.

#include <cstddef>

#if defined(__SANITIZE_ADDRESS__)
#define PLAIT_ASAN 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define PLAIT_ASAN 1
#endif
#endif

#if defined(__SANITIZE_THREAD__)
#define PLAIT_TSAN 1
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define PLAIT_TSAN 1
#endif
#endif

#ifdef PLAIT_ASAN
#include <sanitizer/asan_interface.h>
#endif

namespace plait::detail {

/// Vector loads may cover bytes between a view's elements and discard them, which does no harm even
/// if another thread is writing there. ThreadSanitizer cannot know that, so its builds do without.
#ifdef PLAIT_TSAN
inline constexpr bool kReadsOnlyElements = true;
#else
inline constexpr bool kReadsOnlyElements = false;
#endif

inline void poison([[maybe_unused]] const void* start, [[maybe_unused]] std::size_t bytes) {
#ifdef PLAIT_ASAN
  __asan_poison_memory_region(start, bytes);
#endif
}

inline void unpoison([[maybe_unused]] const void* start, [[maybe_unused]] std::size_t bytes) {
#ifdef PLAIT_ASAN
  __asan_unpoison_memory_region(start, bytes);
#endif
}

}  // namespace plait::detail
