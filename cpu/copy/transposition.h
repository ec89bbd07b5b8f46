#pragma once

// The kernels that transpose, which are compiled once per instruction set.

#include <cstddef>
#include <cstdint>

#include "core/src/backend/loop_plan.h"
#include "cpu/copy/kernels.h"

namespace plait::cpu {

/// Cells of 1, 2, 4 or 8 bytes are transposed in blocks, whose rows have `kBlockWidth` bytes and
/// whose columns have at most `kBlockHeight`.
inline constexpr std::int64_t kBlockWidth = 16;
inline constexpr std::int64_t kBlockHeight = 32;
constexpr bool has_blocks(std::int64_t cell_bytes) { return kBlockWidth / 2 % cell_bytes == 0; }

/// A matrix whose rows are adjacent cells in the source, and whose columns become so.
struct MatrixShape {
  std::int64_t cell_bytes = 0;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  /// Whether the rows are evenly spaced in the source, and the columns in the destination.
  bool even_rows = false;
  bool even_columns = false;
  /// Whether each row starts where the one before it ends; and likewise each column.
  bool packed_rows = false;
  bool packed_columns = false;

  /// Whether each row, or each column, is a group of a few channels, which vectors can part or
  /// interleave directly.
  bool parts_channels() const { return packed_rows && are_channels(columns, rows); }
  bool joins_channels() const { return packed_columns && are_channels(rows, columns); }

  /// Whether writing a column as a block's would run past its end.
  bool spills() const {
    return has_blocks(cell_bytes) && rows * cell_bytes < kBlockHeight && !joins_channels();
  }

 private:
  bool are_channels(std::int64_t count, std::int64_t length) const {
    return count >= 2 && count <= detail::kMaxChannels && has_blocks(cell_bytes) &&
           length * cell_bytes >= kBlockHeight;
  }
};

/// `count` matrices of one shape. Each list of offsets counts bytes, from 0.
struct Transposition : MatrixShape {
  std::byte* dst = nullptr;
  const std::byte* src = nullptr;
  const std::int64_t* row_offsets = nullptr;
  const std::int64_t* column_offsets = nullptr;
  std::int64_t row_pitch = 0;  // as the lists say, where the shape is even
  std::int64_t column_pitch = 0;

  std::int64_t count = 1;
  const std::int64_t* dst_offsets = &kOneMatrix;
  const std::int64_t* src_offsets = &kOneMatrix;

  /// How much of the rows is taken at a time: whole cache lines.
  std::int64_t group_bytes = kCacheLine;
  bool aliased = false;  // the rows fall into the same few sets of the first-level cache
  /// A matrix that is smaller than a block is fast only if its rows may be read, and its columns
  /// written, to the block's end. Columns are written in order.
  bool may_overread = false;
  bool may_spill = false;

  static constexpr std::int64_t kOneMatrix = 0;
};

/// On the way it has `ahead` fetch about half as much as it reads.
using TransposeKernel = void (*)(const Transposition& matrices, Prefetcher& ahead);
TransposeKernel transpose_kernel(std::int64_t cell_bytes);

}  // namespace plait::cpu
