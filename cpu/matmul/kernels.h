#pragma once

// The innermost loops of products of floats, compiled once per instruction set. They need the
// default floating-point environment. Each sum has the same bits wherever in a call it lies.

#include <cstddef>
#include <cstdint>

#include "core/src/backend/rows.h"
#include "core/src/quant/weight_view.h"
#include "cpu/simd/prefetch.h"

namespace plait::cpu {

using detail::kPanelRows;
using detail::Matrix;
using detail::Row;

/// The rows of the left side that are multiplied at once: with two vectors of sums for each, twelve
/// of the sixteen registers.
inline constexpr std::int64_t kTileRows = 6;

/// The result of multiplying [rows, depth] by the transpose of [columns, depth].
struct Sums {
  /// Of the compute type. Each row has room for whole panels.
  std::byte* data;
  std::int64_t pitch;
  std::int64_t rows, columns, depth;
  /// Whether the product is added to what is there.
  bool adds;
};

/// The right side, as panels: for each step of the depth, `kPanelRows` adjacent elements.
struct Panels {
  const std::byte* data;
  ScalarType dtype;
  /// Bytes from one step to the next, and from one panel to the next.
  std::int64_t step, pitch;
  /// If not, each panel is one run of memory, and is fetched while the one before is multiplied.
  bool is_cached = true;
  /// For one tile's rows: how far ahead of each element memory is asked for.
  std::int64_t ahead = 2 * kCacheLine;
};

/// The bits of a float8_e4m3fn, moved to their places in a float16, stand for so many times less.
inline constexpr float kFloat8Shortfall = 256;

struct ProductKernels {
  /// `left` has any strides, and is float64 if `right` is. Else it is float32, and `right` may have
  /// 16 bits, or be int8, or float8_e4m3fn, which counts `kFloat8Shortfall` times too little.
  void (*multiply_tiles)(const Sums& sums, const Matrix& left, const Panels& right);
  /// For a few rows of float32 by floats that need no packing. Both have adjacent elements.
  void (*multiply_dots)(const Sums& sums, const Matrix& left, const Matrix& right,
                        std::int64_t ahead);
  /// Makes panels of any dtype from [columns, depth], and fills the last up with zeros.
  void (*pack_panels)(std::byte* panels, const Matrix& right, std::int64_t columns,
                      std::int64_t depth);
};
const ProductKernels& product_kernels();

/// What `pack_panels` has made.
inline Panels dense_panels(const void* data, ScalarType dtype, std::int64_t depth) {
  const std::int64_t step = kPanelRows * element_size(dtype);
  return {static_cast<const std::byte*>(data), dtype, step, step * depth};
}

}  // namespace plait::cpu
