// Transposing one block in registers. Included once per instruction set, and empty for the scalar
// one.

#if defined(PLAIT_BLOCK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_BLOCK_INL_H
#undef PLAIT_BLOCK_INL_H
#else
#define PLAIT_BLOCK_INL_H
#endif

#include <hwy/highway.h>

#include "cpu/copy/transposition.h"
#include "cpu/simd/bytes-inl.h"

#if HWY_TARGET != HWY_SCALAR
HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

static_assert(kVectorBytes == kBlockWidth || kVectorBytes == kBlockHeight);

// More rows than this in one set of the cache would evict each other half read.
inline constexpr std::int64_t kCacheWays = 8;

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
    HWY_UNROLL(8)
    for (std::int64_t i = 0; i < kCount / 2; ++i) {
      put(2 * i, hn::BitCast(U8s(), hn::InterleaveLower(d, halves[0][i], halves[1][i])));
      put(2 * i + 1, hn::BitCast(U8s(), hn::InterleaveUpper(d, halves[0][i], halves[1][i])));
    }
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

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
