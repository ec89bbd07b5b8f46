#pragma once

#include <cstdint>

#include "core/src/base/rounding.h"
#include "cpu/copy/engines.h"
#include "cpu/runtime/cursor.h"

namespace plait::cpu {

struct Tile {
  std::int64_t row;
  std::int64_t column;
  std::int64_t rows;
  std::int64_t columns;
};

/// Any permutation, seen as one matrix to transpose, and cut into tiles.
///
/// A cell of the matrix is one element, or a short run that is adjacent on both sides. Its rows are
/// the axes that lie innermost in the destination, as many as it takes to form long runs there, so
/// six axes of 16 move as well as two of 4096. Its columns are the other axes, in the source's
/// order; a *segment* is as many of them as are evenly spaced in the source. Strides count bytes.
struct Tiling {
  Tiling(const detail::CopyPlan& plan, std::int64_t traffic);

  std::int64_t cell = 1;  // elements

  Walk rows_in_src;
  Walk columns_in_src;
  Walk columns_in_dst;
  std::int64_t src_step;  // between the elements of a run along a segment
  std::int64_t dst_step;  // between the elements of a run down the rows

  /// Whether each tile is first copied whole to a buffer, and converted on the way.
  bool staged;
  /// The width of an element as it is transposed: the destination's if staged, else the source's.
  std::int64_t width;
  /// Whether neighbouring rows fall into the same few sets of the first-level cache.
  bool aliased;
  /// How many columns should be transposed together, at least.
  std::int64_t min_strip_columns;

  /// A tile is part of one segment, or several whole ones.
  std::int64_t tile_rows;
  std::int64_t tile_columns;
  std::int64_t tiles_per_segment;
  std::int64_t tiles_across;
  std::int64_t tiles_down;

  std::int64_t rows() const { return rows_in_src.count(); }
  std::int64_t columns() const { return columns_in_src.count(); }
  std::int64_t segment() const { return columns_in_src[0].size; }
  std::int64_t tiles() const { return tiles_down * tiles_across; }

  /// Tiles are numbered along the rows, so that each continues the reading of the one before.
  Tile locate(std::int64_t index) const;

 private:
  void assign_axes(const detail::CopyPlan& plan, int rank);
  bool needs_staging(std::int64_t src_width, std::int64_t dst_width, std::int64_t traffic) const;
  void cut(std::int64_t tile_bytes, std::int64_t cell_bytes, std::int64_t dst_cell_bytes);
};

}  // namespace plait::cpu
