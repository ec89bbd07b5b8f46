#pragma once

// The kernels that transpose, which are compiled once per instruction set.

#include <algorithm>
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

/// The fastest way to stream whole cache lines. Each block of a strip takes the place, in a buffer,
/// of as much of the strip before, which it writes out. Reading and writing then overlap, and every
/// store finds its line in the first-level cache. The buffer is squares of 16 x 16 vectors: filled
/// along their rows, they are emptied and refilled along their columns, and so on by turns.
struct Turnstile {
  static constexpr std::int64_t kSide = 16;
  static constexpr std::int64_t kRunBytes = kSide * kBlockHeight;
  static constexpr std::int64_t kPitch = kRunBytes + kCacheLine;

  static constexpr std::int64_t columns(std::int64_t cell_bytes) {
    return std::max(kSide, kCacheLine / cell_bytes);
  }

  std::byte* buffer;  // of `columns` times `kPitch` bytes
  bool turned = false;

  /// The strip that goes in: as in a Transposition, with rows evenly spaced within each block.
  const std::byte* src = nullptr;
  const std::int64_t* row_offsets;
  std::int64_t row_pitch;
  bool look_ahead;
  /// Where the strip in the buffer goes, in runs that start cache lines.
  std::byte* dst = nullptr;
  const std::int64_t* run_offsets;
  /// As many lines are fetched as the strip has, whatever the list's `end`.
  Prefetcher ahead = {};
};

using TurnstileKernel = void (*)(const Turnstile& turnstile);
/// Null if there is none for these cells, or for this instruction set.
TurnstileKernel turnstile_kernel(std::int64_t cell_bytes);

}  // namespace plait::cpu
