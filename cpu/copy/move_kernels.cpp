#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "core/src/base/rounding.h"
#include "cpu/copy/interleaved_runs.h"
#include "cpu/copy/kernels.h"
#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/copy/move_kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "cpu/copy/gather-inl.h"
#include "cpu/simd/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

// From here on the C library's memcpy, with `rep movsb`, beats a vector loop.
constexpr std::int64_t kLibraryCopyBytes = 32 << 10;
// From here on a fill repays the work of lining its stores up with the cache.
constexpr std::int64_t kAlignedFillBytes = 512;
// Up to this length, the whole of the next row is requested ahead of streamed stores.
constexpr std::int64_t kMaxRowReadAhead = 32 << 10;
// Elements with gaps are moved this many at a time, along several runs.
constexpr std::int64_t kStridedPiece = 64;
// Rows shorter than this are moved a column at a time, so that the inner loop is the long one.
constexpr std::int64_t kShortRow = 8;
// Rows moved like that at a time: few enough to stay in the first-level cache between columns.
constexpr std::int64_t kColumnRun = 128;

HWY_INLINE void copy_lines(std::byte* dst, const std::byte* src, std::int64_t bytes) {
  for (std::int64_t at = 0; at < bytes - kCacheLine; at += kCacheLine) {
    copy_fixed<kCacheLine>(dst + at, src + at);
  }
  copy_fixed<kCacheLine>(dst + bytes - kCacheLine, src + bytes - kCacheLine);
}

void copy_rows(const Rows& dst, const ConstRows& src, std::int64_t bytes, std::int64_t rows) {
  if (bytes <= kCacheLine) {
    return copy_within_line(dst.data, src.data, bytes, rows, dst.pitch, src.pitch);
  }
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
  copy_within_line(dst, src, bytes);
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

template <bool kWholeLines>
HWY_NOINLINE void stream_runs(const Runs& runs, Prefetcher& prefetcher) {
  Prefetcher ahead = prefetcher;
  const std::byte* src = runs.src;
  const std::int64_t* const last = runs.dst_offsets + runs.count;
  for (const std::int64_t* offset = runs.dst_offsets; offset < last;
       ++offset, src += runs.src_pitch) {
    std::byte* const dst = runs.dst + *offset;
    const std::int64_t bytes = runs.bytes;
    std::int64_t at = -bytes_into_line(dst);
    ahead.fetch<1>();
    if (!kWholeLines && !runs.join && at < 0) {
      at += kCacheLine;
      copy_partial_line(dst, src, std::min(at, bytes));
    }
    for (; at + 2 * kCacheLine <= bytes; at += 2 * kCacheLine) {
      ahead.fetch<1>();
      Line(src + at).stream(dst + at);
      Line(src + at + kCacheLine).stream(dst + at + kCacheLine);
    }
    if (at + kCacheLine <= bytes) {
      ahead.fetch<1>();
      Line(src + at).stream(dst + at);
      at += kCacheLine;
    }
    if (!kWholeLines && !runs.leave && at < bytes)
      copy_partial_line(dst + at, src + at, bytes - at);
  }
  prefetcher = ahead;
}

void stream_runs(const Runs& runs, Prefetcher& ahead) {
  (runs.join ? stream_runs<true> : stream_runs<false>)(runs, ahead);
}

void store_runs(const Runs& runs, Prefetcher& prefetcher) {
  const Runs r = runs;
  for (std::int64_t i = 0; i < r.count; ++i) {
    std::byte* const dst = r.dst + r.dst_offsets[i];
    const std::byte* const src = r.src + i * r.src_pitch;
    prefetcher.fetch(r.bytes / kCacheLine);
    if (r.bytes <= kCacheLine) {
      copy_within_line(dst, src, r.bytes);
    } else {
      copy_lines(dst, src, r.bytes);
    }
  }
}

void fill(std::byte* dst, std::int64_t bytes, const std::byte* pattern, bool streamed) {
  // Any 64 bytes of this are a line of the result, if read from the right phase.
  alignas(16) std::byte repeated[kCacheLine + 16];
  for (std::size_t at = 0; at < sizeof(repeated); at += 16) copy_fixed<16>(repeated + at, pattern);
  const auto fill_part = [&](std::int64_t at, std::int64_t count) {
    if (count > 0) copy_within_line(dst + at, repeated + at % 16, count);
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

template <std::int64_t kWidth>
void move_row(std::byte* dst, std::int64_t dst_step, const std::byte* src, std::int64_t src_step,
              std::int64_t count) {
  std::int64_t done = 0;
  if (dst_step == kWidth) {
    with_gather<kWidth>(src, src_step / kWidth, [&](const auto& gather) HWY_ATTR {
      for (constexpr std::int64_t kLanes = kGatheredBytes / kWidth; done + kLanes < count;
           done += kLanes) {
        gather.store(dst + done * kWidth, src + done * src_step);
      }
    });
  }
  in_interleaved_runs(done, count, kStridedPiece, [=](std::int64_t at, std::int64_t end) HWY_ATTR {
    move_elements<kWidth>(dst + at * dst_step, dst_step, src + at * src_step, src_step, end - at);
  });
}

template <std::int64_t kWidth>
void stream_row(std::byte* dst, const std::byte* src, std::int64_t step, std::int64_t count,
                std::int64_t lead) {
  constexpr std::int64_t kLine = kCacheLine / kWidth;
  std::int64_t done = 0;
  const std::int64_t head = bytes_to_next_line(dst) / kWidth;
  if (bytes_to_next_line(dst) % kWidth == 0 && head < count) {
    with_gather<kWidth>(src, step / kWidth, [&](const auto& gather) HWY_ATTR {
      prefetch_partial_line(dst, count * kWidth);
      move_elements<kWidth>(dst, kWidth, src, step, head);
      done = head + (count - head - 1) / kLine * kLine;
      in_interleaved_runs(head, done, kLine, [=](std::int64_t i, std::int64_t) HWY_ATTR {
        for (std::int64_t at = 0; at < kCacheLine; at += kGatheredBytes) {
          const std::byte* const from = src + (i + at / kWidth) * step;
          prefetch_for_reading(from, lead);
          gather.stream(dst + i * kWidth + at, from);
        }
      });
    });
  }
  move_row<kWidth>(dst + done * kWidth, kWidth, src + done * step, step, count - done);
}

/// The line in which two rows meet is put together first, so that it too is written whole.
void stream_rows(std::byte* dst, const ConstRows& src, std::int64_t bytes, std::int64_t rows) {
  if (rows == 1 || bytes < 2 * kCacheLine) {
    for (std::int64_t row = 0; row < rows; ++row)
      stream(dst + row * bytes, src.data + row * src.pitch, bytes);
    return;
  }
  const std::int64_t pitch = src.pitch;
  const std::int64_t lead = ceil_div(2 * kReadAheadBytes, bytes) * pitch;
  std::int64_t at = bytes_to_next_line(dst);
  if (at > 0) copy_partial_line(dst, src.data, at);
  const std::byte* from = src.data;
  for (std::int64_t left = rows;; from += pitch, dst += bytes, at += kCacheLine - bytes) {
    alignas(kCacheLine) std::byte seam[2 * kCacheLine];
    if (left > 1) {
      copy_fixed<kCacheLine>(seam, from + bytes - kCacheLine);
      copy_fixed<kCacheLine>(seam + kCacheLine, from + pitch);
    }
    prefetch_for_reading(from, lead);
    prefetch_for_reading(from, lead + bytes - 1);
    for (; at + kCacheLine <= bytes; at += kCacheLine) {
      prefetch_for_reading(from, lead + at);
      Line(from + at).stream(dst + at);
    }
    if (--left == 0) break;
    Line(seam + kCacheLine - (bytes - at)).stream(dst + at);
  }
  if (at < bytes) copy_partial_line(dst + at, from + at, bytes - at);
}

template <std::int64_t kWidth>
void stream_packed(std::byte* dst, const ConstRows& src, std::int64_t length, std::int64_t rows) {
  if (src.step == kWidth) return stream_rows(dst, src, length * kWidth, rows);
  const std::int64_t along_row = src.step > 0 ? kReadAheadBytes : -kReadAheadBytes;
  const bool next_row_fits = rows > 1 && length * std::abs(src.step) <= kMaxRowReadAhead;
  const std::int64_t lead = next_row_fits ? src.pitch : along_row;
  for (std::int64_t row = 0; row < rows; ++row) {
    stream_row<kWidth>(dst + row * length * kWidth, src.data + row * src.pitch, src.step, length,
                       lead);
  }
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
  static constexpr MoveKernels kTable{
      {move<1>, move<2>, move<4>, move<8>, move<16>},
      {stream_packed<1>, stream_packed<2>, stream_packed<4>, stream_packed<8>, stream_packed<16>},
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

const MoveKernels& move_kernels() { return *PLAIT_DISPATCH(table)(); }

}  // namespace plait::cpu
#endif
