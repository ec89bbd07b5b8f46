#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "core/src/base/rounding.h"
#include "cpu/copy/transposition.h"
#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/copy/transpose_kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "cpu/simd/bytes-inl.h"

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
  const auto move_exactly = [cell](std::byte* to, const std::byte* from) HWY_ATTR {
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

static_assert(kVectorBytes == kBlockWidth || kVectorBytes == kBlockHeight);

// More rows than this in one set of the cache would evict each other half read.
constexpr std::int64_t kCacheWays = 8;

/// Keeps the compiler from rewriting the sums that use `pointer`, which it does for the worse.
template <class Byte>
HWY_INLINE Byte* opaque(Byte* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

// The ways to find a block's rows or columns. Each is asked for them in order.

template <class Byte>
struct Listed {
  Byte* first;
  const std::int64_t* offsets;
  HWY_INLINE Byte* at(std::int64_t i) const { return first + offsets[i]; }
  HWY_INLINE void skip(std::int64_t count) { offsets += count; }
};

/// Four from each pointer, which x86 addresses with no further instruction.
template <class Byte>
struct Even {
  Byte* first;
  std::int64_t pitch;
  HWY_INLINE Byte* at(std::int64_t i) {
    if (i % 4 == 0) first = opaque(first + (i > 0 ? 4 * pitch : 0));
    return first + i % 4 * pitch;
  }
  HWY_INLINE void skip(std::int64_t count) { first += count * pitch; }
};

/// Takes `kCount` vectors from `get()`, and transposes the cells in each 16 bytes of them: it calls
/// `put(i, vector)` with the i-th part of the columns. Halving the job keeps few vectors alive.
template <std::int64_t kWidth, std::int64_t kCount, class Get, class Put>
HWY_INLINE void shuffle(const Get& get, Put put) {
  if constexpr (kCount == 1) {
    put(0, get());
  } else {
    const hn::ScalableTag<hwy::UnsignedFromSize<kWidth * kCount / 2>> d;
    hn::Vec<decltype(d)> halves[2][kCount / 2];
    shuffle<kWidth, kCount / 2>(get,
                                [&](auto i, auto v) HWY_ATTR { halves[0][i] = hn::BitCast(d, v); });
    shuffle<kWidth, kCount / 2>(get,
                                [&](auto i, auto v) HWY_ATTR { halves[1][i] = hn::BitCast(d, v); });
    [&]<std::int64_t... I>(std::integer_sequence<std::int64_t, I...>) HWY_ATTR {
      ((put(2 * I, hn::BitCast(U8s(), hn::InterleaveLower(d, halves[0][I], halves[1][I]))),
        put(2 * I + 1, hn::BitCast(U8s(), hn::InterleaveUpper(d, halves[0][I], halves[1][I])))),
       ...);
    }
    (std::make_integer_sequence<std::int64_t, kCount / 2>());
  }
}

/// Calls `put(i, vector)` for each column of a block, in order.
template <std::int64_t kWidth, class Rows, class Put, class D = U8s>
HWY_INLINE void transpose_block(Rows rows, Put put) {
  constexpr std::int64_t kColumns = kBlockWidth / kWidth;
  const hn::Full128<std::uint8_t> block;
  Rows lower_rows = rows;  // for the second half of a wide vector
  lower_rows.skip(kColumns);
  std::int64_t row = 0;
  const auto get = [&]() HWY_ATTR {
    const auto first = load(block, rows.at(row++));
    if constexpr (hn::MaxLanes(D()) == kBlockWidth) {
      return first;
    } else {
      return hn::Combine(D(), load(block, lower_rows.at(row - 1)), first);
    }
  };
  shuffle<kWidth, kColumns>(get, put);
}

/// Copies a line of each of a block's rows to `lines`, so that each is read once.
template <std::int64_t kRows, class Rows>
HWY_INLINE Even<const std::byte> copied(std::byte* lines, Rows rows) {
  HWY_UNROLL(32)
  for (std::int64_t r = 0; r < kRows; ++r)
    copy_fixed<kCacheLine>(lines + r * kCacheLine, rows.at(r));
  return {lines, kCacheLine};
}

/// A load that straddles two lines is several times slower if it has to wait for one of them.
template <std::int64_t kRows, class Rows>
HWY_INLINE void prefetch_next_lines(Rows rows) {
  HWY_UNROLL(32)
  for (std::int64_t r = 0; r < kRows; ++r) prefetch_for_reading(rows.at(r), 2 * kCacheLine - 1);
}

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
    transpose_block<kWidth>(
        rows, [to = columns](auto c, auto v) mutable HWY_ATTR { store(v, U8s(), to.at(c)); });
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

/// The loops keep no state in memory, as any store would queue among the streamed ones.
template <std::int64_t kWidth, bool kTurned>
HWY_NOINLINE HWY_FLATTEN void pass_turnstile(const Turnstile& t) {
  constexpr std::int64_t kRows = kVectorBytes / kWidth;
  constexpr std::int64_t kColumns = kBlockWidth / kWidth;
  constexpr std::int64_t kTogether = std::max<std::int64_t>(kColumns, 4);  // columns
  constexpr std::int64_t kAlong = kTurned ? Turnstile::kPitch : kVectorBytes;
  constexpr std::int64_t kAcross = kTurned ? kVectorBytes : Turnstile::kPitch;
  const std::byte* const fetched = t.ahead.start;
  const std::int64_t* line = t.ahead.next;
  for (std::int64_t k = 0; k < Turnstile::kSide; ++k) {
    Even<const std::byte> rows{t.src + t.row_offsets[k * kRows], t.row_pitch};
    if (t.look_ahead) prefetch_next_lines<kRows>(rows);
    alignas(kCacheLine) std::byte lines[kRows * kCacheLine];
    if constexpr (kRows > kCacheWays) rows = copied<kRows>(lines, rows);
    HWY_UNROLL(1)
    for (std::int64_t first = 0; first < Turnstile::columns(kWidth); first += Turnstile::kSide) {
      std::byte* slots = t.buffer + first * Turnstile::kPitch + k * kAcross;
      auto* dst = reinterpret_cast<std::uint8_t*>(t.dst + t.run_offsets[first + k]);
      const auto make_room = [&]() HWY_ATTR {
        for (std::int64_t i = 0; i < kTogether / 2; ++i) prefetch_for_later(fetched, *line++);
        for (std::int64_t i = 0; i < kTogether; ++i) {
          hn::Stream(load(U8s(), slots + i * kAlong), U8s(), dst + i * kVectorBytes);
        }
      };
      HWY_UNROLL(1)
      for (std::int64_t group = 0; group < Turnstile::kSide; group += kTogether) {
        for (std::int64_t block = 0; block < kTogether; block += kColumns) {
          transpose_block<kWidth>(rows, [&](auto c, auto v) HWY_ATTR {
            if (block + c == 0) make_room();
            store(v, U8s(), slots + (block + c) * kAlong);
          });
          rows.first += kBlockWidth;
        }
        slots += kTogether * kAlong;
        dst += kTogether * kVectorBytes;
      }
    }
  }
}

template <std::int64_t kWidth>
void turn(const Turnstile& t) {
  (t.turned ? pass_turnstile<kWidth, true> : pass_turnstile<kWidth, false>)(t);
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
  if constexpr (kColumns > 1) {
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

TurnstileKernel choose_turnstile([[maybe_unused]] std::int64_t cell_bytes) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kVectorBytes == kBlockHeight) {
    constexpr TurnstileKernel kKernels[] = {turn<1>, turn<2>, turn<4>, turn<8>};
    if (has_blocks(cell_bytes)) return kKernels[width_index(cell_bytes)];
  }
#endif
  return nullptr;
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

TransposeKernel transpose_kernel(std::int64_t cell_bytes) {
  return PLAIT_DISPATCH(choose)(cell_bytes);
}

TurnstileKernel turnstile_kernel(std::int64_t cell_bytes) {
  return PLAIT_DISPATCH(choose_turnstile)(cell_bytes);
}

}  // namespace plait::cpu
#endif
