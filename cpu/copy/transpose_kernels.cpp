#include <algorithm>
#include <utility>

#include "core/src/base/rounding.h"
#include "cpu/copy/transposition.h"
#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/copy/transpose_kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "cpu/copy/block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

/// How a cell's length compares with that of the pieces in which it moves.
enum class Fit { Exact, Within, Beyond };

/// A cell within a piece, and over half of it, runs over into the next cell on both sides. If there
/// is no next, or it takes several pieces, the last steps back to end with it.
template <std::int64_t kPiece, Fit kFit>
HWY_NOINLINE HWY_FLATTEN void transpose_cells(const Transposition& matrices,
                                              Prefetcher& prefetcher) {
  const Transposition t = matrices;  // a copy, which the stores cannot be thought to change
  Prefetcher ahead = prefetcher;
  constexpr bool kFits = kFit != Fit::Beyond;
  const std::int64_t cell = kFit == Fit::Exact ? kPiece : t.cell_bytes;
  const auto move_exactly = [=](std::byte* to, const std::byte* from) HWY_ATTR {
    constexpr std::int64_t kPart = kFits ? (kPiece + 1) / 2 : kPiece;
    copy_fixed<kPart>(to, from);
    if constexpr (!kFits) {
      for (std::int64_t at = kPart; at < cell - kPart; at += kPart) {
        copy_fixed<kPart>(to + at, from + at);
      }
    }
    copy_fixed<kPart>(to + cell - kPart, from + cell - kPart);
  };
  const std::int64_t rows_per_pass = ceil_div(8 * kCacheLine, cell);
  for (std::int64_t i = 0; i < t.count; ++i) {
    for (std::int64_t column = 0; column < t.columns; ++column) {
      std::byte* to = t.dst + t.dst_offsets[i] + t.column_offsets[column];
      const std::byte* const from = t.src + t.src_offsets[i] + column * cell;
      const std::int64_t loose_rows = cell == kPiece                    ? t.rows
                                      : kFits && column + 1 < t.columns ? t.rows - 1
                                                                        : 0;
      for (std::int64_t first = 0; first < t.rows; first += rows_per_pass) {
        const std::int64_t end = std::min(first + rows_per_pass, t.rows);
        std::int64_t row = first;
        if constexpr (kFits) {
          HWY_UNROLL(4)
          for (const std::int64_t loose = std::min(end, loose_rows); row < loose; ++row) {
            copy_fixed<kPiece>(std::exchange(to, to + cell), from + t.row_offsets[row]);
          }
        }
        for (; row < end; ++row, to += cell) move_exactly(to, from + t.row_offsets[row]);
        ahead.fetch((end - first) * cell / (2 * kCacheLine));
      }
    }
  }
  prefetcher = ahead;
}

#if HWY_TARGET == HWY_SCALAR

template <std::int64_t kWidth>
constexpr TransposeKernel kTranspose = transpose_cells<kWidth, Fit::Exact>;

#else

/// One row of blocks, `bytes` wide. The last steps back to end there.
template <std::int64_t kWidth, class Rows, class Columns>
HWY_INLINE void transpose_across(Rows rows, Columns columns, std::int64_t bytes,
                                 Prefetcher& ahead) {
  constexpr std::int64_t kColumns = kBlockWidth / kWidth;
  HWY_UNROLL(1)
  while (bytes > 0) {
    if (HWY_UNLIKELY(bytes < kBlockWidth)) {
      rows.first -= kBlockWidth - bytes;
      columns.skip(bytes / kWidth - kColumns);
      bytes = kBlockWidth;
    }
    Columns to = columns;
    transpose_block<kWidth>(rows, [&](auto c, auto v) HWY_ATTR { store(v, U8s(), to.at(c)); });
    ahead.fetch<std::max<std::int64_t>(kColumns * kVectorBytes / (2 * kCacheLine), 1)>();
    rows.first += kBlockWidth;
    columns.skip(kColumns);
    bytes -= kBlockWidth;
  }
}

template <bool kEven, class Byte>
HWY_INLINE auto spaced(Byte* start, std::int64_t first, std::int64_t pitch,
                       const std::int64_t* offsets) {
  if constexpr (kEven) {
    return Even<Byte>{start + first * pitch, pitch};
  } else {
    return Listed<Byte>{start, offsets + first};
  }
}

/// For matrices at least a block wide. It goes down a group of columns at a time. The
/// last blocks step back to end with the matrix.
template <std::int64_t kWidth, bool kEvenRows, bool kEvenColumns, bool kCopiesLines = false>
HWY_NOINLINE HWY_FLATTEN void transpose_blocks(const Transposition& t, Prefetcher& prefetcher) {
  Prefetcher ahead = prefetcher;
  constexpr std::int64_t kRows = kVectorBytes / kWidth;
  const std::int64_t group = (kCopiesLines ? kCacheLine : t.group_bytes) / kWidth;
  const std::int64_t last_row = std::max<std::int64_t>(t.rows - kRows, 0);
  for (std::int64_t i = 0; i < t.count; ++i) {
    for (std::int64_t first = 0; first < t.columns; first += group) {
      const std::int64_t bytes = std::min(group, t.columns - first) * kWidth;
      std::byte* const top = t.dst + t.dst_offsets[i];
      const std::byte* const left = t.src + t.src_offsets[i] + first * kWidth;
      for (std::int64_t row = 0;; row = std::min(row + kRows, last_row)) {
        const auto rows = spaced<kEvenRows>(left, row, t.row_pitch, t.row_offsets);
        const auto columns =
            spaced<kEvenColumns>(top + row * kWidth, first, t.column_pitch, t.column_offsets);
        if (kCopiesLines && bytes == kCacheLine) {
          alignas(kCacheLine) std::byte lines[kRows * kCacheLine];
          transpose_across<kWidth>(copied<kRows>(lines, rows), columns, kCacheLine, ahead);
        } else {
          transpose_across<kWidth>(rows, columns, bytes, ahead);
        }
        if (row == last_row) break;
      }
    }
  }
  prefetcher.next = ahead.next;
}

/// For matrices of up to `kColumns`, less than a block. The compiler drops the shuffles that only
/// further columns need.
template <std::int64_t kWidth, std::int64_t kColumns>
HWY_NOINLINE HWY_FLATTEN void transpose_narrow(const Transposition& matrices,
                                               Prefetcher& prefetcher) {
  constexpr std::int64_t kRows = kVectorBytes / kWidth;
  const Transposition t = matrices;
  Prefetcher ahead = prefetcher;
  const std::int64_t last_row = std::max<std::int64_t>(t.rows - kRows, 0);
  for (std::int64_t i = 0; i < t.count; ++i) {
    const std::byte* const src = t.src + t.src_offsets[i];
    for (std::int64_t next_row = 0; next_row < t.rows; next_row += kRows) {
      const std::int64_t row = std::min(next_row, last_row);
      std::byte* const dst = t.dst + t.dst_offsets[i] + row * kWidth;
      transpose_block<kWidth>(Listed<const std::byte>{src, t.row_offsets + row},
                              [&](std::int64_t c, hn::Vec<U8s> v) HWY_ATTR {
                                if (c < kColumns && c < t.columns) {
                                  store(v, U8s(), dst + t.column_offsets[c]);
                                }
                              });
      ahead.fetch<(kColumns + 3) / 4>();
    }
  }
  prefetcher = ahead;
}

/// Between packed groups of `kChannels` and as many runs, a vector or more long. The last vector
/// steps back to end with them.
template <class T, int kChannels, bool kInterleaves>
HWY_NOINLINE HWY_FLATTEN void transpose_channels(const Transposition& matrices,
                                                 Prefetcher& prefetcher) {
  const hn::ScalableTag<T> d;
  const Transposition t = matrices;
  Prefetcher ahead = prefetcher;
  const std::int64_t bytes = (kInterleaves ? t.columns : t.rows) * std::int64_t{sizeof(T)};
  std::int64_t runs[kChannels];
  std::copy_n(kInterleaves ? t.row_offsets : t.column_offsets, kChannels, runs);
  for (std::int64_t i = 0; i < t.count; ++i) {
    std::byte* const dst = t.dst + t.dst_offsets[i];
    const std::byte* const src = t.src + t.src_offsets[i];
    for (std::int64_t next = 0; next < bytes; next += kVectorBytes) {
      const std::int64_t at = std::min(next, bytes - kVectorBytes);
      hn::Vec<decltype(d)> v[kChannels];
      if constexpr (kInterleaves) {
        auto* groups = reinterpret_cast<T*>(dst + at * kChannels);
        for (int c = 0; c < kChannels; ++c) v[c] = load(d, src + runs[c] + at);
        if constexpr (kChannels == 2) hn::StoreInterleaved2(v[0], v[1], d, groups);
        if constexpr (kChannels == 3) hn::StoreInterleaved3(v[0], v[1], v[2], d, groups);
        if constexpr (kChannels == 4) hn::StoreInterleaved4(v[0], v[1], v[2], v[3], d, groups);
      } else {
        const auto* groups = reinterpret_cast<const T*>(src + at * kChannels);
        if constexpr (kChannels == 2) hn::LoadInterleaved2(d, groups, v[0], v[1]);
        if constexpr (kChannels == 3) hn::LoadInterleaved3(d, groups, v[0], v[1], v[2]);
        if constexpr (kChannels == 4) hn::LoadInterleaved4(d, groups, v[0], v[1], v[2], v[3]);
        for (int c = 0; c < kChannels; ++c) store(v[c], d, dst + runs[c] + at);
      }
      ahead.fetch<1>();
    }
  }
  prefetcher = ahead;
}

template <class T, bool kInterleaves>
constexpr TransposeKernel kChannelKernels[] = {transpose_channels<T, 2, kInterleaves>,
                                               transpose_channels<T, 3, kInterleaves>,
                                               transpose_channels<T, 4, kInterleaves>};

/// `t.row_offsets` has a block's worth.
template <std::int64_t kWidth>
void transpose_in_blocks(const Transposition& t, Prefetcher& prefetcher) {
  constexpr std::int64_t kColumns = kBlockWidth / kWidth;
  if constexpr (kColumns > 2) {
    if (t.columns <= kColumns / 2) return transpose_narrow<kWidth, kColumns / 2>(t, prefetcher);
    if (t.columns < kColumns) return transpose_narrow<kWidth, kColumns - 1>(t, prefetcher);
  }
  if (!t.even_columns) return transpose_blocks<kWidth, false, false>(t, prefetcher);
  if constexpr (kVectorBytes / kWidth > kCacheWays) {
    if (t.aliased) return transpose_blocks<kWidth, false, true, true>(t, prefetcher);
  }
  if (!t.even_rows) return transpose_blocks<kWidth, false, true>(t, prefetcher);
  transpose_blocks<kWidth, true, true>(t, prefetcher);
}

template <std::int64_t kWidth>
void transpose(const Transposition& t, Prefetcher& prefetcher) {
  constexpr std::int64_t kRows = kVectorBytes / kWidth;
  using T = hwy::UnsignedFromSize<kWidth>;
  if (t.parts_channels()) return kChannelKernels<T, false>[t.columns - 2](t, prefetcher);
  if (t.joins_channels()) return kChannelKernels<T, true>[t.rows - 2](t, prefetcher);
  if (t.columns == 1 || (t.rows < kRows && !t.may_spill) ||
      (t.columns * kWidth < kBlockWidth && !t.may_overread)) {
    return transpose_cells<kWidth, Fit::Exact>(t, prefetcher);
  }
  if (t.rows >= kRows) return transpose_in_blocks<kWidth>(t, prefetcher);
  std::int64_t offsets[kRows] = {};  // the missing rows read the first again
  std::copy_n(t.row_offsets, t.rows, offsets);
  Transposition padded = t;
  padded.row_offsets = offsets;
  padded.even_rows = false;
  transpose_in_blocks<kWidth>(padded, prefetcher);
}

template <std::int64_t kWidth>
constexpr TransposeKernel kTranspose = transpose<kWidth>;

#endif

TransposeKernel choose(std::int64_t cell_bytes) {
  if (cell_bytes == 1) return kTranspose<1>;
  if (cell_bytes == 2) return kTranspose<2>;
  if (cell_bytes == 4) return kTranspose<4>;
  if (cell_bytes == 8) return kTranspose<8>;
  if (cell_bytes == 16) return transpose_cells<16, Fit::Exact>;
  if (cell_bytes < 4) return transpose_cells<4, Fit::Within>;
  if (cell_bytes < 8) return transpose_cells<8, Fit::Within>;
  if (cell_bytes < 16) return transpose_cells<16, Fit::Within>;
  if (cell_bytes <= 32) return transpose_cells<32, Fit::Within>;
  return cell_bytes <= 64 ? transpose_cells<64, Fit::Within> : transpose_cells<64, Fit::Beyond>;
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

TransposeKernel transpose_kernel(std::int64_t cell_bytes) {
  return PLAIT_DISPATCH(choose)(cell_bytes);
}

}  // namespace plait::cpu
#endif
