#include "cpu/matmul/kernels.h"

#include <algorithm>
#include <cstring>

#include "core/src/base/rounding.h"
#include "core/src/ops/dtypes.h"
#include "cpu/copy/transposition.h"
#include "cpu/ops/regions.h"
#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/matmul/kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "cpu/copy/block-inl.h"
#include "cpu/simd/float_lanes-inl.h"
#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

static_assert(kLanes * sizeof(float) <= 32 && kPanelRows % (2 * kLanes) == 0,
              "these kernels give wrong products with wider vectors");

/// What elements of `T` are summed as.
template <class T>
using Sum = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <class T>
HWY_INLINE auto load_sums(const std::byte* at) {
  const hn::ScalableTag<Sum<T>> d;
  if constexpr (sizeof(T) >= sizeof(float)) {
    return hn::LoadU(d, reinterpret_cast<const T*>(at));
  } else {
#if HWY_TARGET == HWY_SCALAR
    return hn::Set(d, static_cast<float>(*reinterpret_cast<const T*>(at)));
#else
    return load_floats<T>(at);
#endif
  }
}

/// The first or the second of two vectors.
template <class T>
HWY_INLINE auto load_half(const std::byte* at, int half) {
  constexpr std::int64_t kHalf = hn::MaxLanes(hn::ScalableTag<Sum<T>>());
  if constexpr (!std::is_same_v<T, Float8_e4m3fn>) {
    return load_sums<T>(at + half * kHalf * sizeof(T));
  } else {
#if HWY_TARGET == HWY_SCALAR
    return load_sums<T>(at + half) * constant(1 / kFloat8Shortfall);
#else
    const hn::RebindToSigned<U16s> d;
    const auto codes = hn::PromoteTo(d, load(hn::Rebind<std::int8_t, U16s>(), at));
    // The exponent's top bit is now a copy of the sign. Only NaN's carry reaches it, and sets it.
    const auto moved = hn::ShiftLeft<7>(codes);
    const auto top = hn::And(hn::Add(moved, hn::Set(d, 0x80)), hn::Set(d, 0x4000));
    const Shorts bits = hn::BitCast(U16s(), hn::Xor(moved, top));
    const hn::Half<U16s> part;
    return from_half(half == 0 ? hn::LowerHalf(part, bits) : hn::UpperHalf(part, bits));
#endif
  }
}

/// What a tile asks memory for, at each step of its depth.
struct Lookahead {
  std::int64_t distance;
  std::int64_t step;
};

/// `kRows` rows by two vectors of each of `kPanels` panels. `sums` and `right` start at the tile.
template <class T, int kRows, int kPanels>
HWY_INLINE void multiply_tile(const Sums& sums, std::byte* out, const Matrix& left,
                              const Panels& right, const std::byte* b, Lookahead lookahead) {
  using S = Sum<T>;
  const hn::ScalableTag<S> d;
  constexpr std::int64_t kHalf = hn::MaxLanes(decltype(d)());
  hn::Vec<decltype(d)> totals[kRows][2 * kPanels];
  const std::byte* a[kRows];
#pragma GCC unroll 6
  for (int i = 0; i < kRows; ++i) {
    a[i] = left.row(i).data;
    prefetch_for_writing(out, i * sums.pitch + kCacheLine - 1);
#pragma GCC unroll 8
    for (int j = 0; j < 2 * kPanels; ++j) totals[i][j] = hn::Zero(d);
  }
  const std::int64_t a_step = left.first.step;
  const std::int64_t b_step = right.step;
  const std::int64_t b_pitch = right.pitch;
  const std::byte* next = address_at(b, lookahead.distance);
  std::int64_t at = 0;
#pragma GCC unroll 2
  for (std::int64_t k = sums.depth; k > 0; --k, at += a_step, b += b_step) {
    const auto factor = [&](int i)
                            HWY_ATTR { return hn::Set(d, *reinterpret_cast<const S*>(a[i] + at)); };
    const auto weights = [&](int j) HWY_ATTR { return load_half<T>(b + j / 2 * b_pitch, j % 2); };
#pragma GCC unroll 4
    for (int p = 0; p < kPanels; ++p) prefetch_for_reading(next, p * b_pitch);
    next = address_at(next, lookahead.step);
    // The shorter side stays in registers.
    constexpr bool kIsWide = kPanels > 1;
#pragma GCC unroll 12
    for (int n = 0; n < kRows * 2 * kPanels; ++n) {
      const int i = kIsWide ? n % kRows : n / 2;
      const int j = kIsWide ? n / kRows : n % 2;
      totals[i][j] = hn::MulAdd(factor(i), weights(j), totals[i][j]);
    }
  }
  const bool adds = sums.adds;
  const std::int64_t pitch = sums.pitch;
#pragma GCC unroll 6
  for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 8
    for (int j = 0; j < 2 * kPanels; ++j) {
      S* const to = reinterpret_cast<S*>(out + i * pitch) + j / 2 * kPanelRows + j % 2 * kHalf;
      hn::StoreU(adds ? hn::Add(totals[i][j], hn::LoadU(d, to)) : totals[i][j], d, to);
    }
  }
}

/// Tiles side by side, over the panels in [first, last).
template <class T, int kRows, int kPanels>
HWY_NOINLINE void multiply_across(const Sums& sums, const Matrix& left, const Panels& right,
                                  std::int64_t row, std::int64_t first, std::int64_t last,
                                  Lookahead lookahead) {
  constexpr std::int64_t kWidth = 2 * hn::MaxLanes(hn::ScalableTag<Sum<T>>());
  const Matrix rows = left.from(row, 0);
  for (std::int64_t panel = first; panel < last; panel += kPanels) {
#pragma GCC unroll 1
    for (std::int64_t lane = 0; lane < kPanelRows; lane += kWidth) {
      multiply_tile<T, kRows, kPanels>(
          sums, sums.data + row * sums.pitch + (panel * kPanelRows + lane) * sizeof(Sum<T>), rows,
          right, right.data + panel * right.pitch + lane * sizeof(T), lookahead);
    }
  }
}

template <class T>
void multiply_tiles_of(const Sums& sums, const Matrix& left, const Panels& right) {
  static constexpr decltype(&multiply_across<T, 1, 1>) kNarrow[] = {
      multiply_across<T, 1, 1>, multiply_across<T, 2, 1>, multiply_across<T, 3, 1>,
      multiply_across<T, 4, 1>, multiply_across<T, 5, 1>, multiply_across<T, 6, 1>};
  static constexpr decltype(&multiply_across<T, 1, 1>) kWide[] = {
      multiply_across<T, 1, 4>, multiply_across<T, 2, 2>, multiply_across<T, 3, 2>};
  const std::int64_t panels = ceil_div(sums.columns, kPanelRows);
  const Lookahead own = {right.ahead, right.step};
  const auto multiply = [&](std::int64_t row, std::int64_t rows, std::int64_t first,
                            std::int64_t last, Lookahead lookahead) {
    // Too few rows to keep the processor busy make up for it with more panels.
    const std::int64_t cut = rows > 3 ? first : last - (last - first) % (rows == 1 ? 4 : 2);
    if (first < cut) kWide[rows - 1](sums, left, right, row, first, cut, lookahead);
    if (cut < last) kNarrow[rows - 1](sums, left, right, row, cut, last, lookahead);
  };
  if (sums.rows <= kTileRows) return multiply(0, sums.rows, 0, panels, own);
  // The tiles of two panels share out the fetching of the next two, so that memory never rests.
  const std::int64_t share = ceil_div(right.step, ceil_div(sums.rows, kTileRows));
  for (std::int64_t panel = 0; panel < panels; panel += 2) {
    Lookahead next = right.is_cached ? own : Lookahead{2 * right.pitch, share};
    for (std::int64_t row = 0, rows = 0; row < sums.rows; row += rows) {
      const std::int64_t rest = sums.rows - row;
      rows = rest > 8 ? kTileRows : rest > kTileRows ? 4 : rest;
      multiply(row, rows, panel, std::min(panel + 2, panels), next);
      if (!right.is_cached) next.distance += share * sums.depth;
    }
  }
}

void multiply_tiles(const Sums& sums, const Matrix& left, const Panels& right) {
  if (right.dtype == kFloat64) return multiply_tiles_of<double>(sums, left, right);
  if (right.dtype == kInt8) return multiply_tiles_of<std::int8_t>(sums, left, right);
  if (right.dtype == kFloat8_e4m3fn) return multiply_tiles_of<Float8_e4m3fn>(sums, left, right);
  detail::dispatch_kernel_float(right.dtype, []<class T>() { return &multiply_tiles_of<T>; })(
      sums, left, right);
}

/// The sum of the lanes of each of four vectors.
HWY_INLINE void sum_lanes(float* out, Vector a, Vector b, Vector c, Vector e) {
#if HWY_TARGET == HWY_SCALAR
  for (const Vector v : {a, b, c, e}) *out++ = hn::GetLane(v);
#else
  const Lanes d;
  const hn::Repartition<double, Lanes> pairs;
  const auto fold = [&](Vector x, Vector y) HWY_ATTR {
    return hn::BitCast(pairs, hn::InterleaveLower(d, x, y) + hn::InterleaveUpper(d, x, y));
  };
  const auto first = fold(a, b);
  const auto second = fold(c, e);
  const Vector all = hn::BitCast(d, hn::InterleaveLower(pairs, first, second)) +
                     hn::BitCast(d, hn::InterleaveUpper(pairs, first, second));
  const hn::Full128<float> four;
#if HWY_TARGET == HWY_AVX2
  hn::StoreU(hn::LowerHalf(four, all) + hn::UpperHalf(four, all), four, out);
#else
  hn::StoreU(all, four, out);
#endif
#endif
}

/// `kRows` rows from `row` on, by the columns `first`, `first + band`, .. that there are.
template <class T, int kRows, int kColumns>
HWY_NOINLINE void multiply_dot_tile(const Sums& sums, const Matrix& left, const Matrix& right,
                                    std::int64_t row, std::int64_t first, std::int64_t band,
                                    std::int64_t ahead) {
  constexpr int kCount = kRows * kColumns;
  Vector totals[round_up(kCount, 4)];
  const float* a[kRows];
  const T* b[kColumns];
#pragma GCC unroll 12
  for (Vector& total : totals) total = constant(0);
#pragma GCC unroll 5
  for (int i = 0; i < kRows; ++i) a[i] = reinterpret_cast<const float*>(left.row(row + i).data);
#pragma GCC unroll 8
  for (int j = 0; j < kColumns; ++j) {
    b[j] = reinterpret_cast<const T*>(right.row(std::min(first + j * band, sums.columns - 1)).data);
  }
  const auto bytes_at = [&](int j, std::int64_t k) {
    return reinterpret_cast<const std::byte*>(b[j] + k);
  };
  const auto take = [&](std::int64_t k) HWY_ATTR {
#pragma GCC unroll 12
    for (int n = 0; n < kCount; ++n) {  // the shorter side stays in registers
      const int i = kRows < kColumns ? n % kRows : n / kColumns;
      const int j = kRows < kColumns ? n / kRows : n % kColumns;
      Vector& total = totals[i * kColumns + j];
      total = mul_add(read(a[i] + k), load_sums<T>(bytes_at(j, k)), total);
    }
  };
  constexpr std::int64_t kPerLine = kCacheLine / sizeof(T);
  const std::int64_t depth = sums.depth;
  std::int64_t k = 0;
  for (; ahead != 0 && k + kPerLine <= depth; k += kPerLine) {
#pragma GCC unroll 8
    for (int j = 0; j < kColumns; ++j) prefetch_for_reading(bytes_at(j, k), ahead);
#pragma GCC unroll 1
    for (std::int64_t at = k; at < k + kPerLine; at += kLanes) take(at);
  }
  for (; k + kLanes <= depth; k += kLanes) take(k);
  float found[std::size(totals)];
#pragma GCC unroll 3
  for (int n = 0; n < kCount; n += 4) {
    sum_lanes(found + n, totals[n], totals[n + 1], totals[n + 2], totals[n + 3]);
  }
  for (; k < depth; ++k) {
#pragma GCC unroll 1
    for (int n = 0; n < kCount; ++n) {
      found[n] += a[n / kColumns][k] * static_cast<float>(b[n % kColumns][k]);
    }
  }
  const Sums to = sums;
#pragma GCC unroll 8
  for (int j = 0; j < kColumns; ++j) {
    if (first + j * band >= to.columns) break;
#pragma GCC unroll 5
    for (int i = 0; i < kRows; ++i) {
      float& out = reinterpret_cast<float*>(to.data + (row + i) * to.pitch)[first + j * band];
      out = to.adds ? out + found[i * kColumns + j] : found[i * kColumns + j];
    }
  }
}

// A core draws more from memory along several long runs than along one, so the columns are cut into
// bands, and one of each is read at once.
template <class T>
void multiply_dots_of(const Sums& sums, const Matrix& left, const Matrix& right,
                      std::int64_t ahead) {
  // Up to five rows make one tile. More make tiles of three by four, or if that would leave some
  // over, of three and four by three.
  const std::int64_t all = sums.rows;
  const std::int64_t columns = all == 1 ? 8 : all == 5 ? 2 : all > 3 && all % 3 != 0 ? 3 : 4;
  const std::int64_t band = ceil_div(sums.columns, columns);
  const decltype(&multiply_dot_tile<T, 1, 8>) tiles[] = {
      multiply_dot_tile<T, 1, 8>, multiply_dot_tile<T, 2, 4>,
      columns == 3 ? multiply_dot_tile<T, 3, 3> : multiply_dot_tile<T, 3, 4>,
      multiply_dot_tile<T, 4, 3>, multiply_dot_tile<T, 5, 2>};
  for (std::int64_t first = 0; first < band; ++first) {
    for (std::int64_t row = 0, rows = 0; row < all; row += rows) {
      rows = all <= 5 ? all : columns == 3 && (all - row) % 4 == 0 ? 4 : 3;
      // The last of several tiles fetches the next columns, so that memory never rests.
      const std::int64_t next = row + rows == all && ahead != 0 ? right.pitch : 0;
      tiles[rows - 1](sums, left, right, row, first, band, row == 0 ? ahead : next);
    }
  }
}

void multiply_dots(const Sums& sums, const Matrix& left, const Matrix& right, std::int64_t ahead) {
  detail::dispatch_kernel_float(right.first.dtype, []<class T>() { return &multiply_dots_of<T>; })(
      sums, left, right, ahead);
}

/// Packs what it can of `panels` whole panels, and returns how much of their depth that is.
template <std::int64_t kWidth>
std::int64_t pack_whole_panels(std::byte* out, const Matrix right, std::int64_t panels,
                               std::int64_t depth) {
  constexpr std::int64_t kStep = kPanelRows * kWidth;
  if (right.pitch == kWidth) {
    for (std::int64_t k = 0; k < depth; ++k) {
      const std::byte* const row = right.first.from(k).data;
      for (std::int64_t panel = 0; panel < panels; ++panel) {
        prefetch_for_later(row, panel * kStep + 4 * right.first.step);
        copy_fixed<kStep>(out + (panel * depth + k) * kStep, row + panel * kStep);
      }
    }
    return depth;
  }
#if HWY_TARGET != HWY_SCALAR
  if (right.first.step == kWidth) {
    constexpr std::int64_t kRows = kVectorBytes / kWidth;
    constexpr std::int64_t kColumns = kBlockWidth / kWidth;
    const std::int64_t whole = depth / kColumns * kColumns;
    for (std::int64_t n = 0; n < panels * kPanelRows; n += kRows) {
      std::byte* const to = out + n / kPanelRows * depth * kStep + n % kPanelRows * kWidth;
      for (std::int64_t k = 0; k < whole; k += kColumns) {
        // A quarter of the next rows for each quarter of a line.
        for (std::int64_t i = k / kColumns % 4; i < kRows; i += 4) {
          prefetch_for_later(right.from(n, k).first.data, (kRows + i) * right.pitch);
        }
        const auto put = [&](std::int64_t i, auto column)
                             HWY_ATTR { store(column, U8s(), to + (k + i) * kStep); };
        const Even<const std::byte> rows = {right.from(n, k).first.data, right.pitch};
        transpose_block<kWidth>(rows, put);
      }
    }
    return whole;
  }
#endif
  return 0;
}

void pack_panels(std::byte* out, const Matrix& right, std::int64_t columns, std::int64_t depth) {
  const std::int64_t width = element_size(right.first.dtype);
  const std::int64_t step = kPanelRows * width;
  const std::int64_t whole = columns / kPanelRows;
  const std::int64_t done = width == 2   ? pack_whole_panels<2>(out, right, whole, depth)
                            : width == 4 ? pack_whole_panels<4>(out, right, whole, depth)
                            : width == 8 ? pack_whole_panels<8>(out, right, whole, depth)
                                         : 0;
  if (done < depth && whole > 0) {
    const detail::LoopAxis<2> axes[] = {{whole, {depth * step, kPanelRows * right.pitch}},
                                        {depth - done, {step, right.first.step}},
                                        {kPanelRows, {width, right.pitch}}};
    copy_box({out + done * step, right.first.dtype},
             {right.first.from(done).data, right.first.dtype}, axes, nullptr);
  }
  if (columns % kPanelRows == 0) return;
  std::byte* const last = out + whole * depth * step;
  std::memset(last, 0, depth * step);
  copy_matrix({{last, right.first.dtype, width}, step},
              right.from(whole * kPanelRows, 0).transposed(), depth, columns % kPanelRows);
}

const ProductKernels* products() {
  static constexpr ProductKernels kKernels = {multiply_tiles, multiply_dots, pack_panels};
  return &kKernels;
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

const ProductKernels& product_kernels() { return *PLAIT_DISPATCH(products)(); }

}  // namespace plait::cpu
#endif
