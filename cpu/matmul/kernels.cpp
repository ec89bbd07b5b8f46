#include "cpu/matmul/kernels.h"

#include <algorithm>

#include "core/src/ops/dtypes.h"
#include "cpu/copy/kernels.h"
#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/matmul/kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "cpu/simd/float_lanes-inl.h"
#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

// A tile is two vectors of a panel's rows, `in_pair_order` knows vectors of one or two blocks of 16
// bytes, and `dot_some` takes two vectors at a time from a cache line.
static_assert(kLanes * sizeof(float) <= 32 && kPanelRows % (2 * kLanes) == 0,
              "these kernels give wrong products with wider vectors");

// A core draws more from memory along several long runs than along one, so a matrix is cut into
// this many bands, and a row of each is read at once.
constexpr int kBands = 8;
// The hardware's prefetcher stops at each page of a mapped file. This gains a twentieth there.
constexpr std::int64_t kPrefetchBytes = 6 * kCacheLine;

template <int kCount>
HWY_INLINE void prefetch(const std::byte* first, std::int64_t distance) {
  for (int i = 0; i < kCount; ++i) __builtin_prefetch(first + i * distance + kPrefetchBytes);
}

template <class T>
HWY_INLINE float element(const std::byte* row, std::int64_t index) {
  return static_cast<float>(reinterpret_cast<const T*>(row)[index]);
}

template <class T>
HWY_INLINE Vector elements(const std::byte* row, std::int64_t index) {
#if HWY_TARGET == HWY_SCALAR
  return hn::Set(Lanes(), element<T>(row, index));
#else
  return load_floats<T>(row + index * static_cast<std::int64_t>(sizeof(T)));
#endif
}

#if HWY_TARGET != HWY_SCALAR
struct Pair {
  Vector first, second;
};

/// Two vectors of elements. bfloat16 widens fastest by interleaving with zeros, which works within
/// blocks of 16 bytes, so in a wider vector they come out in another order.
template <class T>
HWY_INLINE Pair pair_of(const std::byte* row, std::int64_t index) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    const U16s d;
    const Shorts bits = load(d, row + index * 2);
    return {hn::BitCast(Lanes(), hn::InterleaveLower(d, hn::Zero(d), bits)),
            hn::BitCast(Lanes(), hn::InterleaveUpper(d, hn::Zero(d), bits))};
  } else {
    return {elements<T>(row, index), elements<T>(row, index + kLanes)};
  }
}

template <class T>
HWY_INLINE Pair in_pair_order(const float* x) {
  const Lanes d;
  const Vector low = hn::LoadU(d, x);
  const Vector high = hn::LoadU(d, x + kLanes);
  if constexpr (std::is_same_v<T, BFloat16> && kVectorBytes > 16) {
    return {hn::ConcatLowerLower(d, high, low), hn::ConcatUpperUpper(d, high, low)};
  } else {
    return {low, high};
  }
}
#endif

/// `kCount` rows, `apart` rows from each other.
template <class T, int kCount>
HWY_INLINE void dot_some(float* out, const std::byte* first, std::int64_t pitch, std::int64_t apart,
                         const float* x, std::int64_t length) {
  const Lanes d;
  Vector sums[kCount];
  for (Vector& sum : sums) sum = hn::Zero(d);
  std::int64_t k = 0;
#if HWY_TARGET != HWY_SCALAR
  constexpr std::int64_t kPerLine = kCacheLine / sizeof(T);
  for (; k + kPerLine <= length; k += kPerLine) {
    prefetch<kCount>(first + k * sizeof(T), apart * pitch);
#pragma GCC unroll 1
    for (std::int64_t at = k; at < k + kPerLine; at += 2 * kLanes) {
      const Pair factors = in_pair_order<T>(x + at);
#pragma GCC unroll 8
      for (int i = 0; i < kCount; ++i) {
        const Pair weights = pair_of<T>(first + i * apart * pitch, at);
        sums[i] = hn::MulAdd(weights.first, factors.first, sums[i]);
        sums[i] = hn::MulAdd(weights.second, factors.second, sums[i]);
      }
    }
  }
#endif
  for (; k + kLanes <= length; k += kLanes) {
    const Vector factor = hn::LoadU(d, x + k);
#pragma GCC unroll 8
    for (int i = 0; i < kCount; ++i) {
      sums[i] = hn::MulAdd(elements<T>(first + i * apart * pitch, k), factor, sums[i]);
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < kCount; ++i) out[i * apart] = hn::GetLane(hn::SumOfLanes(d, sums[i]));
  for (; k < length; ++k) {
#pragma GCC unroll 1
    for (int i = 0; i < kCount; ++i)
      out[i * apart] += element<T>(first + i * apart * pitch, k) * x[k];
  }
}

template <class T, int kCount>
HWY_INLINE void add_some(float* out, const std::byte* first, std::int64_t pitch, std::int64_t apart,
                         const float* x, std::int64_t length) {
  const Lanes d;
  Vector factors[kCount];
  for (int i = 0; i < kCount; ++i) factors[i] = hn::Set(d, x[i * apart]);
  std::int64_t n = 0;
  for (; n + kLanes <= length; n += kLanes) {
    if (n * sizeof(T) % kCacheLine == 0) prefetch<kCount>(first + n * sizeof(T), apart * pitch);
    Vector sum = hn::LoadU(d, out + n);
#pragma GCC unroll 8
    for (int i = 0; i < kCount; ++i) {
      sum = hn::MulAdd(elements<T>(first + i * apart * pitch, n), factors[i], sum);
    }
    hn::StoreU(sum, d, out + n);
  }
  for (; n < length; ++n) {
#pragma GCC unroll 1
    for (int i = 0; i < kCount; ++i)
      out[n] += element<T>(first + i * apart * pitch, n) * x[i * apart];
  }
}

template <class T>
void dot_rows_of(float* out, const Matrix& matrix, std::int64_t rows, const float* x,
                 std::int64_t length) {
  const std::int64_t band = rows / kBands;
  for (std::int64_t i = 0; i < band; ++i) {
    dot_some<T, kBands>(out + i, matrix.row(i).data, matrix.pitch, band, x, length);
  }
  for (std::int64_t i = band * kBands; i < rows; ++i) {
    dot_some<T, 1>(out + i, matrix.row(i).data, 0, 0, x, length);
  }
}

template <class T>
void add_rows_of(float* out, const Matrix& matrix, std::int64_t rows, const float* x,
                 std::int64_t length) {
  const std::int64_t band = rows / kBands;
  for (std::int64_t i = 0; i < band; ++i) {
    add_some<T, kBands>(out, matrix.row(i).data, matrix.pitch, band, x + i, length);
  }
  for (std::int64_t i = band * kBands; i < rows; ++i) {
    add_some<T, 1>(out, matrix.row(i).data, 0, 0, x + i, length);
  }
}

void dot_rows(float* out, const Matrix& matrix, std::int64_t rows, const float* x,
              std::int64_t length) {
  detail::dispatch_kernel_float(matrix.first.dtype, []<class T>() { return &dot_rows_of<T>; })(
      out, matrix, rows, x, length);
}

void add_rows(float* out, const Matrix& matrix, std::int64_t rows, const float* x,
              std::int64_t length) {
  detail::dispatch_kernel_float(matrix.first.dtype, []<class T>() { return &add_rows_of<T>; })(
      out, matrix, rows, x, length);
}

template <class T>
constexpr std::int64_t kLanesOf = hn::MaxLanes(hn::ScalableTag<T>());

/// Two vectors' worth of a panel's rows, times one tile's columns.
template <class T>
HWY_INLINE void multiply_tile(T* out, const T* panel, std::int64_t depth,
                              const T* const (&columns)[kTileColumns], std::int64_t stride) {
  const hn::ScalableTag<T> d;
  constexpr std::int64_t kHalf = kLanesOf<T>;
  hn::Vec<decltype(d)> low[kTileColumns];
  hn::Vec<decltype(d)> high[kTileColumns];
#pragma GCC unroll 6
  for (int j = 0; j < kTileColumns; ++j) low[j] = high[j] = hn::Zero(d);
#pragma GCC unroll 2
  for (std::int64_t k = 0; k < depth; ++k) {
    const auto low_rows = hn::LoadU(d, panel + k * kPanelRows);
    const auto high_rows = hn::LoadU(d, panel + k * kPanelRows + kHalf);
#pragma GCC unroll 6
    for (int j = 0; j < kTileColumns; ++j) {
      const auto factor = hn::Set(d, columns[j][k * stride]);
      low[j] = hn::MulAdd(low_rows, factor, low[j]);
      high[j] = hn::MulAdd(high_rows, factor, high[j]);
    }
  }
#pragma GCC unroll 6
  for (int j = 0; j < kTileColumns; ++j) {
    T* column = out + j * kPanelRows;
    hn::StoreU(hn::Add(low[j], hn::LoadU(d, column)), d, column);
    hn::StoreU(hn::Add(high[j], hn::LoadU(d, column + kHalf)), d, column + kHalf);
  }
}

template <class T>
void multiply_panel(T* out, const T* panel, std::int64_t depth, const BasicFactors<T>& factors,
                    std::int64_t columns) {
  for (std::int64_t first = 0; first < columns; first += kTileColumns) {
    const T* tile[kTileColumns];
    for (int j = 0; j < kTileColumns; ++j) {  // a tile that is cut short repeats its last column
      tile[j] = factors.data + std::min(first + j, columns - 1) * factors.column_stride;
    }
#pragma GCC unroll 1
    for (std::int64_t row = 0; row < kPanelRows; row += 2 * kLanesOf<T>) {
      multiply_tile(out + first * kPanelRows + row, panel + row, depth, tile, factors.depth_stride);
    }
  }
}

const ProductKernels* products() {
  static constexpr ProductKernels kKernels = {dot_rows, add_rows, multiply_panel<float>,
                                              multiply_panel<double>};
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
