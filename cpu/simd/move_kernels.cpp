#include <algorithm>
#include <cstring>

#include "core/src/poison.h"
#include "cpu/interleaved_runs.h"
#include "cpu/simd/kernels.h"
#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/move_kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "cpu/simd/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

// From here on the C library's memcpy, with `rep movsb`, beats a vector loop.
constexpr std::int64_t kLibraryCopyBytes = 4096;
// From here on a fill repays the work of lining its stores up with the cache.
constexpr std::int64_t kAlignedFillBytes = 512;
// How far ahead of scattered stores their lines are requested.
constexpr std::int64_t kStoreLeadBytes = 1024;
// The same, in runs, for the partial lines at the ends of streamed ones.
constexpr std::int64_t kRunsAhead = 4;
// Rows shorter than this are moved a column at a time, so that the inner loop is the long one.
constexpr std::int64_t kShortRow = 8;
// Rows moved like that at a time: few enough to stay in the first-level cache between columns.
constexpr std::int64_t kColumnRun = 128;

/// Two moves of `kBytes`, which may overlap, cover any length up to twice that.
template <std::int64_t kBytes>
void copy_short_rows(const Rows& dst, const ConstRows& src, std::int64_t bytes, std::int64_t rows) {
  std::byte* to = dst.data;
  const std::byte* from = src.data;
  const std::int64_t dst_pitch = dst.pitch;
  const std::int64_t src_pitch = src.pitch;
  for (std::int64_t row = 0; row < rows; ++row) {
    copy_fixed<kBytes>(to + row * dst_pitch, from + row * src_pitch);
    copy_fixed<kBytes>(to + row * dst_pitch + bytes - kBytes,
                       from + row * src_pitch + bytes - kBytes);
  }
}

HWY_INLINE void copy_lines(std::byte* dst, const std::byte* src, std::int64_t bytes) {
  for (std::int64_t at = 0; at < bytes - kCacheLine; at += kCacheLine) {
    copy_fixed<kCacheLine>(dst + at, src + at);
  }
  copy_fixed<kCacheLine>(dst + bytes - kCacheLine, src + bytes - kCacheLine);
}

/// For rows of 1 to 64 bytes.
HWY_INLINE void copy_within_line(const Rows& dst, const ConstRows& src, std::int64_t bytes,
                                 std::int64_t rows = 1) {
  if (bytes < 2) return copy_short_rows<1>(dst, src, bytes, rows);
  if (bytes < 4) return copy_short_rows<2>(dst, src, bytes, rows);
  if (bytes < 8) return copy_short_rows<4>(dst, src, bytes, rows);
  if (bytes < 16) return copy_short_rows<8>(dst, src, bytes, rows);
  if (bytes < 32) return copy_short_rows<16>(dst, src, bytes, rows);
  copy_short_rows<32>(dst, src, bytes, rows);
}

void copy_rows(const Rows& dst, const ConstRows& src, std::int64_t bytes, std::int64_t rows) {
  if (bytes <= kCacheLine) return copy_within_line(dst, src, bytes, rows);
  for (std::int64_t row = 0; row < rows; ++row) {
    std::byte* to = dst.data + row * dst.pitch;
    const std::byte* from = src.data + row * src.pitch;
    if (bytes < kLibraryCopyBytes) {
      copy_lines(to, from, bytes);
    } else {
      std::memcpy(to, from, static_cast<std::size_t>(bytes));
    }
  }
}

void copy(std::byte* dst, const std::byte* src, std::int64_t bytes) {
  copy_rows({dst, 1, 0}, {src, 1, 0}, bytes, 1);
}

HWY_NOINLINE void copy_partial_line(std::byte* dst, const std::byte* src, std::int64_t bytes) {
  copy_within_line({dst, 1, 0}, {src, 1, 0}, bytes);
}

void stream(std::byte* dst, const std::byte* src, std::int64_t bytes) {
  const std::int64_t head = std::min(bytes_to_next_line(dst), bytes);
  const std::int64_t tail = (bytes - head) % kCacheLine;
  if (tail > 0) prefetch_for_writing(dst, bytes - 1);
  if (head > 0) copy_partial_line(dst, src, head);
  in_interleaved_runs(head, bytes - tail, 2 * kCacheLine,
                      [=](std::int64_t at, std::int64_t end) HWY_ATTR {
                        for (; at < end; at += kCacheLine) Line(src + at).stream(dst + at);
                      });
  if (tail > 0) copy_partial_line(dst + bytes - tail, src + bytes - tail, tail);
}

// An ordinary store would queue behind the streamed ones, so this keeps its state in registers.
void stream_runs(const Runs& runs, Prefetcher& prefetcher) {
  Prefetcher ahead = prefetcher;
  std::byte* dst = runs.dst;
  const std::byte* src = runs.src;
  for (std::int64_t left = runs.count; left > 0; --left) {
    const std::int64_t end =
        runs.bytes + std::min(bytes_to_next_line(dst + runs.bytes), runs.spare_bytes);
    std::int64_t at = std::min(bytes_to_next_line(dst), end);
    // Partial lines go through the cache, and a store that missed it would hold up all the rest.
    const std::int64_t lead = runs.count > 1 ? kRunsAhead * runs.dst_pitch : 0;
    if (!runs.skip_partial_start) prefetch_partial_line(dst, lead);
    if (runs.spare_bytes == 0) prefetch_partial_line(dst + runs.bytes, lead);
    if (at > 0 && !runs.skip_partial_start) copy_within_line({dst, 1, 0}, {src, 1, 0}, at);
    for (; at + 2 * kCacheLine <= end; at += 2 * kCacheLine) {
      ahead.fetch(1);
      Line(src + at).stream(dst + at);
      Line(src + at + kCacheLine).stream(dst + at + kCacheLine);
    }
    ahead.fetch(1);
    if (at + kCacheLine <= end) {
      Line(src + at).stream(dst + at);
      at += kCacheLine;
    }
    if (at < end) copy_within_line({dst + at, 1, 0}, {src + at, 1, 0}, end - at);
    if (left > 1) {
      dst += runs.dst_pitch;
      src += runs.src_pitch;
    }
  }
  prefetcher = ahead;
}

void store_runs(const Runs& runs, Prefetcher& prefetcher) {
  Prefetcher ahead = prefetcher;
  const Runs r = runs;
  // A store that misses holds up all those behind it, so the lines are asked for in advance.
  const std::int64_t lead =
      r.count == 1 ? kStoreLeadBytes
                   : r.dst_pitch * std::max<std::int64_t>(kStoreLeadBytes / r.bytes, 1);
  for (std::int64_t i = 0; i < r.count; ++i) {
    std::byte* dst = r.dst + i * r.dst_pitch;
    const std::byte* src = r.src + i * r.src_pitch;
    for (std::int64_t at = 0; at < r.bytes - kCacheLine; at += kCacheLine) {
      if (at % (2 * kCacheLine) == 0) ahead.fetch(1);
      prefetch_for_writing(dst + at, lead);
      copy_fixed<kCacheLine>(dst + at, src + at);
    }
    prefetch_for_writing(dst + r.bytes - kCacheLine, lead);
    prefetch_for_writing(dst + r.bytes - 1, lead);
    copy_fixed<kCacheLine>(dst + r.bytes - kCacheLine, src + r.bytes - kCacheLine);
  }
  prefetcher = ahead;
}

void fill(std::byte* dst, std::int64_t bytes, const std::byte* pattern, bool streamed) {
  // Any 64 bytes of this are a line of the result, if read from the right phase.
  alignas(16) std::byte repeated[kCacheLine + 16];
  for (std::size_t at = 0; at < sizeof(repeated); at += 16) copy_fixed<16>(repeated + at, pattern);
  const auto fill_part = [&](std::int64_t at, std::int64_t count) {
    if (count > 0) copy_within_line({dst + at, 1, 0}, {repeated + at % 16, 1, 0}, count);
  };
  if (bytes <= kCacheLine) return fill_part(0, bytes);

  std::int64_t at = bytes_to_next_line(dst);
  fill_part(0, at);
  const Line line(repeated + at % 16);
  if (streamed) {
    for (; at + kCacheLine <= bytes; at += kCacheLine) line.stream(dst + at);
  } else {
    for (; at + kCacheLine <= bytes; at += kCacheLine) line.store(dst + at);
  }
  fill_part(at, bytes - at);
}

template <std::int64_t kWidth>
HWY_INLINE void move_elements(std::byte* dst, std::int64_t dst_step, const std::byte* src,
                              std::int64_t src_step, std::int64_t count) {
  HWY_UNROLL(4)
  for (std::int64_t i = 0; i < count; ++i) {
    copy_fixed<kWidth>(dst + i * dst_step, src + i * src_step);
  }
}

/// Packs the elements that lie `stride` elements apart, as far as vectors can; returns how many.
template <std::int64_t kWidth>
std::int64_t gather_vectors([[maybe_unused]] std::byte* dst, [[maybe_unused]] const std::byte* src,
                            [[maybe_unused]] std::int64_t stride,
                            [[maybe_unused]] std::int64_t count) {
  std::int64_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kWidth <= 8) {
    using T = hwy::UnsignedFromSize<kWidth>;
    const hn::ScalableTag<T> d;
    constexpr std::int64_t kLanes = kVectorBytes / kWidth;
    const auto each = [&](std::int64_t spare, auto pack) HWY_ATTR {
      for (; i + kLanes + spare <= count; i += kLanes) {
        store(pack(src + i * stride * kWidth), d, dst + i * kWidth);
      }
    };
    const auto evens = [&](const std::byte* p) HWY_ATTR {
      return hn::ConcatEven(d, load(d, p + kVectorBytes), load(d, p));
    };
    if (detail::kReadsOnlyElements && stride > 0) return 0;
    // These read the gap after their last element, so one more element must follow it.
    if (stride == 2) each(1, evens);
    if (stride == 4) {
      each(1, [&](const std::byte* p)
                  HWY_ATTR { return hn::ConcatEven(d, evens(p + 2 * kVectorBytes), evens(p)); });
    }
    if (stride == 3 && reinterpret_cast<std::uintptr_t>(src) % kWidth == 0) {
      each(1, [&](const std::byte* p) HWY_ATTR {
        hn::Vec<decltype(d)> first, second, third;
        hn::LoadInterleaved3(d, reinterpret_cast<const T*>(p), first, second, third);
        return first;
      });
    }
    if (stride == -1) {
      each(0, [&](const std::byte* p)
                  HWY_ATTR { return reversed(d, load(d, p + kWidth - kVectorBytes)); });
    }
  }
#endif
  return i;
}

template <std::int64_t kWidth>
void move_row(std::byte* dst, std::int64_t dst_step, const std::byte* src, std::int64_t src_step,
              std::int64_t count) {
  if (dst_step != kWidth) return move_elements<kWidth>(dst, dst_step, src, src_step, count);
  const std::int64_t done = gather_vectors<kWidth>(dst, src, src_step / kWidth, count);
  if (done == count) return;
  move_elements<kWidth>(dst + done * kWidth, kWidth, src + done * src_step, src_step, count - done);
}

/// One element, repeated over 16 bytes.
template <std::int64_t kWidth>
class Pattern {
 public:
  HWY_INLINE explicit Pattern(const std::byte* element) {
    if constexpr (kWidth == 16) {
      std::memcpy(&words_, element, 16);
    } else {
      hwy::UnsignedFromSize<kWidth> bits = 0;
      std::memcpy(&bits, element, kWidth);
      const std::uint64_t word = bits * (UINT64_MAX / (UINT64_MAX >> (64 - 8 * kWidth)));
      words_ = Words{word, word};
    }
  }
  HWY_INLINE void store(std::byte* dst) const { std::memcpy(dst, &words_, 16); }

 private:
  using Words [[gnu::vector_size(16)]] = std::uint64_t;
  Words words_;
};

/// Each row of `dst` is one element of `src`, repeated.
template <std::int64_t kWidth>
void repeat_elements(const Rows& dst, const ConstRows& src, std::int64_t bytes, std::int64_t rows) {
  for (std::int64_t row = 0; row < rows; ++row) {
    std::byte* to = dst.data + row * dst.pitch;
    const Pattern<kWidth> pattern(src.data + row * src.pitch);
    if (bytes > kAlignedFillBytes) {
      std::byte repeated[16];
      pattern.store(repeated);
      fill(to, bytes, repeated, false);
      continue;
    }
    for (std::int64_t at = 0; at < bytes - 16; at += 16) pattern.store(to + at);
    pattern.store(to + bytes - 16);
  }
}

template <std::int64_t kWidth>
void move(const Rows& dst, const ConstRows& src, std::int64_t length, std::int64_t rows) {
  if (dst.step == kWidth && src.step == kWidth) return copy_rows(dst, src, length * kWidth, rows);
  if (dst.step == kWidth && src.step == 0 && length * kWidth >= 16) {
    return repeat_elements<kWidth>(dst, src, length * kWidth, rows);
  }
  if (length < kShortRow && rows > length) {
    for (std::int64_t row = 0; row < rows; row += kColumnRun) {
      for (std::int64_t i = 0; i < length; ++i) {
        move_elements<kWidth>(dst.data + row * dst.pitch + i * dst.step, dst.pitch,
                              src.data + row * src.pitch + i * src.step, src.pitch,
                              std::min(kColumnRun, rows - row));
      }
    }
    return;
  }
  for (std::int64_t row = 0; row < rows; ++row) {
    move_row<kWidth>(dst.data + row * dst.pitch, dst.step, src.data + row * src.pitch, src.step,
                     length);
  }
}

void fence() { hwy::FlushStream(); }

const MoveKernels* table() {
  static constexpr MoveKernels kTable{{move<1>, move<2>, move<4>, move<8>, move<16>},
                                      copy,
                                      stream,
                                      stream_runs,
                                      store_runs,
                                      fill,
                                      fence};
  return &kTable;
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(table);

const MoveKernels& move_kernels() { return *HWY_DYNAMIC_DISPATCH(table)(); }

}  // namespace plait::cpu
#endif
