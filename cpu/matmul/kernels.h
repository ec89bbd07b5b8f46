#pragma once

// The innermost loops of the matrix products, compiled once per instruction set. They need the
// default floating-point environment.

#include <cstdint>

#include "core/src/backend/rows.h"
#include "core/src/quant/weight_view.h"

namespace plait::cpu {

using detail::Matrix;
using detail::Row;

/// A product of many rows works on panels: this many rows, transposed, so that one vector holds
/// the same column of several. The weights then need no transposing, whichever way they lie.
using detail::kPanelRows;
/// How many columns of a panel's result are summed at once: with two vectors for each, twelve of
/// the sixteen registers.
inline constexpr std::int64_t kTileColumns = 6;

/// `data[column * column_stride + k * depth_stride]`
template <class T>
struct BasicFactors {
  const T* data;
  std::int64_t column_stride;
  std::int64_t depth_stride;
};
using Factors = BasicFactors<float>;

struct ProductKernels {
  /// `out[i] = matrix.row(i) · x`. The elements of a row are adjacent.
  void (*dot_rows)(float* out, const Matrix& matrix, std::int64_t rows, const float* x,
                   std::int64_t length);
  /// `out += Σ x[i] * matrix.row(i)`. The elements of a row are adjacent.
  void (*add_rows)(float* out, const Matrix& matrix, std::int64_t rows, const float* x,
                   std::int64_t length);
  /// Adds the product of `panel`, `depth` columns long, and `factors` to the panel `out`, which has
  /// room for a whole number of tiles.
  void (*multiply_panel)(float* out, const float* panel, std::int64_t depth, const Factors& factors,
                         std::int64_t columns);
  void (*multiply_wide_panel)(double* out, const double* panel, std::int64_t depth,
                              const BasicFactors<double>& factors, std::int64_t columns);
};
const ProductKernels& product_kernels();

/// Fills a panel of `length` columns from up to `kPanelRows` rows, and the other rows with zeros.
void pack_panel(float* panel, const Row* rows, std::int64_t count, std::int64_t length);

/// Writes the rows of a panel one after another, `pitch` floats apart. Both sides need room for a
/// multiple of `kPanelRows` columns.
void unpack_panel(float* rows, std::int64_t pitch, const float* panel, std::int64_t length);

}  // namespace plait::cpu
