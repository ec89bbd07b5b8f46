#pragma once

#include <cstddef>
#include <cstdint>

namespace plait::cpu {

inline constexpr std::int64_t kCacheLine = 64;

[[gnu::always_inline]] inline std::int64_t bytes_to_next_line(const std::byte* address) {
  return static_cast<std::int64_t>((0 - reinterpret_cast<std::uintptr_t>(address)) % kCacheLine);
}

/// `start + offset` need not be a valid address, here or below.
[[gnu::always_inline]] inline void prefetch_for_reading(const std::byte* start,
                                                        std::int64_t offset) {
  const auto address =
      reinterpret_cast<std::uintptr_t>(start) + static_cast<std::uintptr_t>(offset);
  __builtin_prefetch(reinterpret_cast<const void*>(address));
}

[[gnu::always_inline]] inline void prefetch_for_writing(const std::byte* start,
                                                        std::int64_t offset) {
  const auto address =
      reinterpret_cast<std::uintptr_t>(start) + static_cast<std::uintptr_t>(offset);
  __builtin_prefetch(reinterpret_cast<const void*>(address), 1);
}

/// The same, unless a line starts there: a streamed run with an end there writes only whole lines.
[[gnu::always_inline]] inline void prefetch_partial_line(const std::byte* start,
                                                         std::int64_t offset) {
  const auto address =
      reinterpret_cast<std::uintptr_t>(start) + static_cast<std::uintptr_t>(offset);
  if (address % kCacheLine != 0) prefetch_for_writing(start, offset);
}

/// Asks for some rows of memory a few lines at a time, from inside loops that do other work.
class Prefetcher {
 public:
  /// Has nothing to fetch.
  Prefetcher() = default;

  /// For each row, the lines that hold every 64th byte from `start`, over `bytes`.
  Prefetcher(const std::byte* start, const std::int64_t* row_offsets, std::int64_t rows,
             std::int64_t bytes)
      : start_(reinterpret_cast<std::uintptr_t>(start)),
        next_row_(row_offsets),
        rows_end_(row_offsets + rows),
        bytes_(static_cast<std::uintptr_t>(bytes)) {}

  [[gnu::always_inline]] void fetch(std::int64_t lines) {
    for (; lines > 0; --lines, at_ += kCacheLine) {
      if (at_ >= row_end_) {
        if (next_row_ == rows_end_) return;
        at_ = start_ + static_cast<std::uintptr_t>(*next_row_++);
        row_end_ = at_ + bytes_;
      }
      __builtin_prefetch(reinterpret_cast<const void*>(at_), 0, kIntoSecondLevel);
    }
  }

 private:
  static constexpr int kIntoSecondLevel = 2;

  std::uintptr_t start_ = 0;
  const std::int64_t* next_row_ = nullptr;
  const std::int64_t* rows_end_ = nullptr;
  std::uintptr_t bytes_ = 0;
  std::uintptr_t at_ = 0;
  std::uintptr_t row_end_ = 0;
};

}  // namespace plait::cpu
