#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "cpu/copy/kernels.h"
#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/copy/transpose_kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "cpu/simd/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

/// Moves each cell in pieces of `kPiece` bytes. The last piece may run over, into a place that is
/// written later.
template <std::int64_t kPiece, bool kOnePiece>
void transpose_cells(std::byte* dst, std::int64_t dst_pitch, const TransposeSource& matrix,
                     Prefetcher& prefetcher) {
  const TransposeSource src = matrix;  // copies, which the stores cannot be thought to change
  Prefetcher ahead = prefetcher;
  const std::int64_t rows_per_pass = std::max<std::int64_t>(4 * kCacheLine / src.cell_bytes, 1);
  const std::int64_t lines_per_pass = std::max<std::int64_t>(src.cell_bytes / (2 * kCacheLine), 2);
  for (std::int64_t segment = 0; segment < src.segments; ++segment) {
    for (std::int64_t column = 0; column < src.columns; ++column, dst += dst_pitch) {
      std::byte* to = dst;
      const std::byte* from = src.data + segment * src.segment_pitch + column * src.cell_bytes;
      for (std::int64_t row = 0; row < src.rows;) {
        const std::int64_t end = std::min(row + rows_per_pass, src.rows);
        ahead.fetch(lines_per_pass);
        for (; row < end; ++row, to += src.cell_bytes) {
          const std::byte* cell = from + src.row_offsets[row];
          for (std::int64_t at = 0; at < (kOnePiece ? kPiece : src.cell_bytes); at += kPiece) {
            copy_fixed<kPiece>(to + at, cell + at);
          }
        }
      }
    }
  }
  prefetcher = ahead;
}

#if HWY_TARGET == HWY_SCALAR

template <std::int64_t kWidth>
constexpr TransposeKernel kTranspose = transpose_cells<kWidth, true>;

#else

/// Keeps the compiler from rewriting the sums that use `pointer`, which it does for the worse.
HWY_INLINE const std::byte* opaque(const std::byte* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

// The ways to find a block's rows. Each is asked for them in order, from a fresh copy.

struct ListedRows {
  const std::int64_t* offsets;
  HWY_INLINE const std::byte* at(const std::byte*& first, std::int64_t i) const {
    return first + offsets[i];
  }
};

/// Four rows from each pointer, which x86 addresses with no further instruction.
struct EvenRows {
  std::int64_t pitch;
  HWY_INLINE const std::byte* at(const std::byte*& first, std::int64_t i) const {
    if (i > 0 && i % 4 == 0) first = opaque(first + 4 * pitch);
    return first + i % 4 * pitch;
  }
};

struct CopiedRows {
  HWY_INLINE const std::byte* at(const std::byte*& first, std::int64_t i) const {
    return first + i * kCacheLine;
  }
};

/// Interleaves the first half of the vectors with the second. Doing so log2(n) times transposes the
/// n x n squares that their 16-byte blocks form.
template <int kRounds, class D, std::size_t... I>
HWY_INLINE void shuffle_and_store(D d, const hn::Vec<D> (&v)[sizeof...(I)], std::byte* dst,
                                  std::int64_t dst_pitch, std::index_sequence<I...> each) {
  if constexpr (kRounds == 0) {
    (store(v[I], d, dst + static_cast<std::int64_t>(I) * dst_pitch), ...);
  } else {
    constexpr std::size_t kHalf = sizeof...(I) / 2;
    const hn::Vec<D> mixed[] = {(I % 2 == 0
                                     ? hn::InterleaveLower(d, v[I / 2], v[I / 2 + kHalf])
                                     : hn::InterleaveUpper(d, v[I / 2], v[I / 2 + kHalf]))...};
    shuffle_and_store<kRounds - 1>(d, mixed, dst, dst_pitch, each);
  }
}

/// Transposes a vector's worth of rows by 16 bytes' worth of columns.
template <class T, class Rows, class D = hn::ScalableTag<T>, std::size_t... I>
HWY_INLINE void transpose_block(std::byte* dst, std::int64_t dst_pitch, const std::byte* src,
                                const Rows& rows, std::index_sequence<I...> each) {
  const D d;
  const hn::Full128<T> block;
  const hn::Vec<decltype(block)> low[] = {load(block, rows.at(src, I))...};
  if constexpr (kVectorBytes == 16) {
    shuffle_and_store<std::countr_zero(sizeof...(I))>(d, low, dst, dst_pitch, each);
  } else {
    const hn::Vec<decltype(d)> v[] = {
        hn::Combine(d, load(block, rows.at(src, sizeof...(I) + I)), low[I])...};
    shuffle_and_store<std::countr_zero(sizeof...(I))>(d, v, dst, dst_pitch, each);
  }
}

/// Transposes a vector's worth of rows by `bytes`, at most a cache line, of columns.
template <std::int64_t kWidth, class Rows>
HWY_INLINE void transpose_line(std::byte* dst, std::int64_t dst_pitch, const std::byte* src,
                               const Rows& rows, std::int64_t bytes, Prefetcher& ahead) {
  using Lane = hwy::UnsignedFromSize<std::min<std::size_t>(kWidth, 8)>;
  constexpr std::int64_t kColumns = 16 / kWidth;
  constexpr std::int64_t kBlockBytes = kColumns * kVectorBytes;
  constexpr std::int64_t kBlocksPerPass =
      std::clamp<std::int64_t>(2 * kCacheLine / kBlockBytes, 1, 4);
  const std::byte* const end = src + bytes;
  HWY_UNROLL(1)
  do {
    for (std::int64_t block = 0; block < kBlocksPerPass; ++block) {
      if (block > 0 && src >= end) break;
      src = opaque(src);
      transpose_block<Lane>(dst, dst_pitch, src, rows, std::make_index_sequence<kColumns>());
      dst += kColumns * dst_pitch;
      src += 16;
    }
    ahead.fetch(std::max<std::int64_t>(kBlockBytes / (2 * kCacheLine), 1));
  } while (src < end);
}

/// All the rows, by `bytes` of columns. The last block of rows steps back to end with them.
template <std::int64_t kWidth, class Rows>
HWY_NOINLINE void transpose_lines(std::byte* dst, std::int64_t dst_pitch, const std::byte* src,
                                  const TransposeSource& matrix, std::int64_t bytes,
                                  Prefetcher& prefetcher) {
  constexpr std::int64_t kBlockRows = kVectorBytes / kWidth;
  Prefetcher ahead = prefetcher;
  const std::int64_t rows = matrix.rows;
  const std::int64_t* const offsets = matrix.row_offsets;
  const std::int64_t last_row = std::max<std::int64_t>(rows - kBlockRows, 0);
  const std::int64_t pitch = offsets[1];
  for (std::int64_t segment = 0; segment < matrix.segments; ++segment) {
    for (std::int64_t next = 0; next < rows; next += kBlockRows) {
      const std::int64_t row = std::min(next, last_row);
      std::byte* const to = dst + row * kWidth;
      if constexpr (std::is_same_v<Rows, EvenRows>) {
        transpose_line<kWidth>(to, dst_pitch, src + row * pitch, Rows{pitch}, bytes, ahead);
      } else if constexpr (std::is_same_v<Rows, ListedRows>) {
        transpose_line<kWidth>(to, dst_pitch, src, Rows{offsets + row}, bytes, ahead);
      } else {
        alignas(kCacheLine) std::byte lines[kBlockRows * kCacheLine];
        for (std::int64_t i = 0; i < kBlockRows; ++i) {
          copy_fixed<kCacheLine>(lines + i * kCacheLine, src + offsets[row + i]);
        }
        transpose_line<kWidth>(to, dst_pitch, lines, Rows{}, kCacheLine, ahead);
      }
    }
    src += matrix.segment_pitch;
    dst += matrix.columns * dst_pitch;
  }
  prefetcher = ahead;
}

/// Takes the source a cache line's width at a time, so that each line is fetched once.
template <std::int64_t kWidth>
void transpose_blocks(std::byte* dst, std::int64_t dst_pitch, const TransposeSource& src,
                      Prefetcher& prefetcher) {
  // More rows than this in one set of the cache would evict each other half read.
  constexpr std::int64_t kCacheWays = 8;
  constexpr std::int64_t kBlockRows = kVectorBytes / kWidth;
  const auto in_place = src.even && src.rows >= kBlockRows ? transpose_lines<kWidth, EvenRows>
                                                           : transpose_lines<kWidth, ListedRows>;
  auto whole_lines = in_place;
  if constexpr (kBlockRows > kCacheWays) {
    if (src.aliased) whole_lines = transpose_lines<kWidth, CopiedRows>;
  }
  const std::int64_t row_bytes = src.columns * kWidth;
  if (row_bytes <= kCacheLine) {
    return (row_bytes == kCacheLine ? whole_lines : in_place)(dst, dst_pitch, src.data, src,
                                                              row_bytes, prefetcher);
  }
  TransposeSource one = src;
  one.segments = 1;
  for (std::int64_t segment = 0; segment < src.segments; ++segment) {
    for (std::int64_t first = 0; first < row_bytes; first += kCacheLine) {
      const std::int64_t bytes = std::min(kCacheLine, row_bytes - first);
      const auto lines = bytes == kCacheLine ? whole_lines : in_place;
      lines(dst + (segment * src.columns + first / kWidth) * dst_pitch, dst_pitch,
            src.data + segment * src.segment_pitch + first, one, bytes, prefetcher);
    }
  }
}

/// From at least a vector's worth of packed groups of `kChannels`, to that many rows.
template <class T, int kChannels>
void deinterleave(std::byte* dst, std::int64_t dst_pitch, const TransposeSource& matrix,
                  Prefetcher& prefetcher) {
  const hn::ScalableTag<T> d;
  const TransposeSource src = matrix;
  Prefetcher ahead = prefetcher;
  const std::int64_t last = src.rows * std::int64_t{sizeof(T)} - kVectorBytes;
  for (std::int64_t segment = 0; segment < src.segments; ++segment, dst += kChannels * dst_pitch) {
    const std::byte* from = src.data + segment * src.segment_pitch;
    for (std::int64_t next = 0; next < last + kVectorBytes; next += kVectorBytes) {
      const std::int64_t at = std::min(next, last);
      const auto* groups = reinterpret_cast<const T*>(from + at * kChannels);
      hn::Vec<decltype(d)> v[kChannels];
      if constexpr (kChannels == 2) hn::LoadInterleaved2(d, groups, v[0], v[1]);
      if constexpr (kChannels == 3) hn::LoadInterleaved3(d, groups, v[0], v[1], v[2]);
      if constexpr (kChannels == 4) hn::LoadInterleaved4(d, groups, v[0], v[1], v[2], v[3]);
      for (int c = 0; c < kChannels; ++c) store(v[c], d, dst + c * dst_pitch + at);
      ahead.fetch(1);
    }
  }
  prefetcher = ahead;
}

/// From `kChannels` rows to packed groups.
template <class T, int kChannels>
void interleave(std::byte* dst, const TransposeSource& matrix, Prefetcher& prefetcher) {
  const hn::ScalableTag<T> d;
  const TransposeSource src = matrix;
  Prefetcher ahead = prefetcher;
  const std::int64_t bytes = src.columns * std::int64_t{sizeof(T)};
  for (std::int64_t segment = 0; segment < src.segments; ++segment, dst += kChannels * bytes) {
    const std::byte* rows[kChannels];
    for (int c = 0; c < kChannels; ++c) {
      rows[c] = src.data + segment * src.segment_pitch + src.row_offsets[c];
    }
    for (std::int64_t at = 0; at < bytes; at += kVectorBytes) {
      auto* groups = reinterpret_cast<T*>(dst + at * kChannels);
      hn::Vec<decltype(d)> v[kChannels];
      for (int c = 0; c < kChannels; ++c) v[c] = load(d, rows[c] + at);
      if constexpr (kChannels == 2) hn::StoreInterleaved2(v[0], v[1], d, groups);
      if constexpr (kChannels == 3) hn::StoreInterleaved3(v[0], v[1], v[2], d, groups);
      if constexpr (kChannels == 4) hn::StoreInterleaved4(v[0], v[1], v[2], v[3], d, groups);
      ahead.fetch(1);
    }
  }
  prefetcher = ahead;
}

template <std::int64_t kWidth>
void transpose(std::byte* dst, std::int64_t dst_pitch, const TransposeSource& src,
               Prefetcher& prefetcher) {
  if constexpr (kWidth <= 8) {
    using T = hwy::UnsignedFromSize<kWidth>;
    // A complex element, or a cell of several, may be aligned to less than its width.
    const bool aligned = (reinterpret_cast<std::uintptr_t>(src.data) |
                          static_cast<std::uintptr_t>(src.segment_pitch)) %
                             kWidth ==
                         0;
    if (src.packed && aligned && src.rows * kWidth >= kVectorBytes) {
      if (src.columns == 2) return deinterleave<T, 2>(dst, dst_pitch, src, prefetcher);
      if (src.columns == 3) return deinterleave<T, 3>(dst, dst_pitch, src, prefetcher);
      if (src.columns == 4) return deinterleave<T, 4>(dst, dst_pitch, src, prefetcher);
    }
    if (dst_pitch == src.rows * kWidth) {
      if (src.rows == 2) return interleave<T, 2>(dst, src, prefetcher);
      if (src.rows == 3) return interleave<T, 3>(dst, src, prefetcher);
      if (src.rows == 4) return interleave<T, 4>(dst, src, prefetcher);
    }
  }
  transpose_blocks<kWidth>(dst, dst_pitch, src, prefetcher);
}

template <std::int64_t kWidth>
constexpr TransposeKernel kTranspose = transpose<kWidth>;

#endif

TransposeKernel choose(std::int64_t cell_bytes) {
  if (cell_bytes == 1) return kTranspose<1>;
  if (cell_bytes == 2) return kTranspose<2>;
  if (cell_bytes == 4) return kTranspose<4>;
  if (cell_bytes == 8) return kTranspose<8>;
  if (cell_bytes == 16) return kTranspose<16>;
  if (cell_bytes < 8) return transpose_cells<8, true>;
  if (cell_bytes < 16) return transpose_cells<16, true>;
  return cell_bytes <= 32 ? transpose_cells<32, true> : transpose_cells<32, false>;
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
