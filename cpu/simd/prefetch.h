#pragma once

#include <cstddef>
#include <cstdint>

namespace plait::cpu {

inline constexpr std::int64_t kCacheLine = 64;
/// How far ahead of a loop that reads memory in order its lines are requested.
inline constexpr std::int64_t kReadAheadBytes = 1024;

/// How far `address` lies past the start of its cache line.
[[gnu::always_inline]] inline std::int64_t bytes_into_line(const std::byte* address) {
  return static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(address) % kCacheLine);
}

[[gnu::always_inline]] inline std::int64_t bytes_to_next_line(const std::byte* address) {
  return -bytes_into_line(address) & (kCacheLine - 1);
}

/// `start + offset`, which need not be a valid address. It is only for prefetching.
[[gnu::always_inline]] inline const std::byte* address_at(const std::byte* start,
                                                          std::int64_t offset) {
  return reinterpret_cast<const std::byte*>(reinterpret_cast<std::uintptr_t>(start) +
                                            static_cast<std::uintptr_t>(offset));
}

[[gnu::always_inline]] inline void prefetch_for_reading(const std::byte* start,
                                                        std::int64_t offset) {
  __builtin_prefetch(address_at(start, offset));
}

/// For a line that is needed too late to wait in the first-level cache.
[[gnu::always_inline]] inline void prefetch_for_later(const std::byte* start, std::int64_t offset) {
  __builtin_prefetch(address_at(start, offset), 0, 2);
}

[[gnu::always_inline]] inline void prefetch_for_writing(const std::byte* start,
                                                        std::int64_t offset) {
  __builtin_prefetch(address_at(start, offset), 1);
}

/// The same, unless a line starts there: a streamed run with an end there writes only whole lines.
[[gnu::always_inline]] inline void prefetch_partial_line(const std::byte* start,
                                                         std::int64_t offset) {
  if (bytes_into_line(address_at(start, offset)) != 0) prefetch_for_writing(start, offset);
}

/// Asks for a list of lines a few at a time, from inside loops that do other work: memory is
/// fastest at an even pace. Those loops work on a copy, which stays in registers.
struct Prefetcher {
  static constexpr std::int64_t kMaxLines = 16;

  const std::byte* start = nullptr;
  /// Offsets from `start`. `kMaxLines` past `end` can be read.
  const std::int64_t* next = nullptr;
  const std::int64_t* end = nullptr;

  template <std::int64_t kLines>
  [[gnu::always_inline]] void fetch() {
    static_assert(kLines <= kMaxLines);
    if (next >= end) return;
    const std::int64_t* const lines = next;
    next = lines + kLines;
#pragma GCC unroll 16
    for (std::int64_t i = 0; i < kLines; ++i) prefetch_for_later(start, lines[i]);
  }

  void fetch(std::int64_t lines) {
    for (; lines > 0 && next < end; lines -= 2) fetch<2>();
  }
};

}  // namespace plait::cpu
