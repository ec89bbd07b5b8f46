#pragma once

#include <algorithm>
#include <cstdint>

#include "core/src/copy/plan.h"
#include "cpu/copy/kernels.h"
#include "cpu/copy/run_copier.h"
#include "cpu/copy/tiling.h"

namespace plait::cpu {

/// What is decided once for a tiled copy, and shared by its threads: its kernels, how it reads and
/// writes, and the shape of each thread's buffers. Pitches count bytes.
struct TileSchedule {
  TileSchedule(const detail::CopyPlan& copy_plan, std::int64_t traffic);

  /// With the rows past its own that it needs, so that each run can end with a cache line.
  std::int64_t rows_to_read(const Tile& tile) const {
    return std::min(tile.rows + extra_rows, tiling.rows() - tile.row);
  }
  std::int64_t scratch_bytes() const {
    return strip_bytes + stage_bytes + converted_bytes + 3 * table_bytes;
  }

  const detail::CopyPlan& plan;
  Tiling tiling;
  std::int64_t src_width;
  std::int64_t dst_width;
  std::int64_t cell_bytes;  // as transposed
  std::int64_t dst_cell_bytes;

  const MoveKernels& kernels;
  TransposeKernel transpose;
  /// From the source to a staged tile, and from a strip to the destination. At most one converts.
  RunCopier stager;
  RunCopier writer;

  bool prefetches;
  /// How far past `plan.data[kSrc]` a block may read beyond the end of a segment: to the source's
  /// own end, or nowhere if it has gaps, which need not be mapped.
  std::int64_t readable_bytes;

  /// Whether each of a tile's columns starts in the destination where the one before it ends.
  bool adjacent_columns;
  /// Whether the destination has gaps, or runs too short to write one by one.
  bool scatters;
  /// Whether a strip of whole blocks is transposed straight into the destination.
  bool writes_in_place;
  std::int64_t extra_rows;

  std::int64_t strip_columns;
  std::int64_t strip_pitch;
  std::int64_t strip_bytes;
  /// The stage holds a staged tile, or a strip's source if that must be packed.
  std::int64_t stage_pitch;
  std::int64_t stage_bytes;
  std::int64_t converted_bytes;  // of a strip that is converted before it is scattered
  std::int64_t table_bytes;

 private:
  void choose_reading(std::int64_t traffic);
  void choose_writing(std::int64_t traffic);
  void shape_buffers();
};

}  // namespace plait::cpu
