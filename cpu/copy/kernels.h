#pragma once

// The innermost loops, compiled once per instruction set. Each `*_kernels()` gives those of the
// best one that the machine has. Sources and destinations never overlap.

#include <plait/scalar_type.h>

#include <bit>
#include <cstddef>
#include <cstdint>

#include "cpu/simd/prefetcher.h"

namespace plait::cpu {

/// Elements are 1, 2, 4, 8 or 16 bytes wide.
inline constexpr int kWidths = 5;
inline int width_index(std::int64_t width) {
  return std::countr_zero(static_cast<std::uint64_t>(width));
}

/// Rows of elements in memory: `step` bytes from one element to the next, `pitch` between rows.
template <class Byte>
struct BasicRows {
  Byte* data;
  std::int64_t step;
  std::int64_t pitch;
};
using Rows = BasicRows<std::byte>;
using ConstRows = BasicRows<const std::byte>;

/// `count` runs of `bytes`, each part of a longer run of the destination that others write too.
struct Runs {
  std::byte* dst;
  std::int64_t dst_pitch;
  const std::byte* src;
  std::int64_t src_pitch;
  std::int64_t bytes;
  std::int64_t count;
  /// To keep cache lines whole, a run goes on for up to this many bytes to finish its last line,
  std::int64_t spare_bytes;
  /// and leaves its first to the run before it.
  bool skip_partial_start;
};

/// Whether whole vectors can be made of the elements that lie `stride` elements apart.
constexpr bool has_vector_gather(std::int64_t width, std::int64_t stride) {
  return width <= 8 && (stride == -1 || (stride >= 2 && stride <= 4));
}

struct MoveKernels {
  /// Copies `rows` rows of `length` elements. Indexed by `width_index`.
  void (*move[kWidths])(const Rows& dst, const ConstRows& src, std::int64_t length,
                        std::int64_t rows);
  /// The same to one run, as `stream` writes it. It pays for rows of several lines, if their
  /// elements are adjacent; and for long rows, if `has_vector_gather`.
  void (*stream_packed[kWidths])(std::byte* dst, const ConstRows& src, std::int64_t length,
                                 std::int64_t rows);
  void (*copy)(std::byte* dst, const std::byte* src, std::int64_t bytes);
  /// Copies rows that are out of the cache, of a line or more each, from anywhere to a buffer.
  void (*gather_rows)(std::byte* dst, std::int64_t dst_pitch, const std::byte* src,
                      const std::int64_t* row_offsets, std::int64_t rows, std::int64_t bytes);
  /// Writes whole cache lines past the cache, and the partial ones at the ends through it.
  void (*stream)(std::byte* dst, const std::byte* src, std::int64_t bytes);
  /// On the way, these two have `ahead` fetch half as much as they write. Runs to store take no
  /// notice of lines, and are at least as long as one.
  void (*stream_runs)(const Runs& runs, Prefetcher& ahead);
  void (*store_runs)(const Runs& runs, Prefetcher& ahead);
  /// Repeats a pattern of 16 bytes, from its first.
  void (*fill)(std::byte* dst, std::int64_t bytes, const std::byte* pattern, bool stream);
  /// Must follow a thread's streamed stores, before another thread reads them.
  void (*fence)();
};
const MoveKernels& move_kernels();

/// A transpose works in blocks of at most this many bytes a side, and does not trim them.
inline constexpr std::int64_t kTransposeBlockBytes = 32;

/// The source of a transpose: `segments` matrices side by side. Each of their rows is read to the
/// end of a block, and so are the `row_offsets`.
struct TransposeSource {
  const std::byte* data;
  const std::int64_t* row_offsets;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t cell_bytes;
  std::int64_t segments = 1;
  std::int64_t segment_pitch = 0;
  bool even = false;     // the rows are evenly spaced
  bool packed = false;   // each row starts where the one before it ends
  bool aliased = false;  // the rows fall into the same few sets of the first-level cache
};

/// Writes each column of `src` as a row of `dst`. It leaves rubbish in up to a block's worth of
/// further rows, and in `kTransposeSpill` bytes after those. On the way it has `ahead` fetch half
/// as much as it reads.
using TransposeKernel = void (*)(std::byte* dst, std::int64_t dst_pitch, const TransposeSource& src,
                                 Prefetcher& ahead);
inline constexpr std::int64_t kTransposeSpill = 128;

/// Whether it leaves no rubbish.
constexpr bool transposes_exactly(std::int64_t rows, std::int64_t columns,
                                  std::int64_t cell_bytes) {
  return rows >= kTransposeBlockBytes && 16 % cell_bytes == 0 && columns * cell_bytes % 16 == 0;
}

TransposeKernel transpose_kernel(std::int64_t cell_bytes);

/// Converts `count` adjacent elements. Needs the default floating-point environment.
using CastKernel = void (*)(std::byte* dst, const std::byte* src, std::int64_t count);

/// Null unless the pair has a kernel of its own. These have one: float32 to and from every real
/// dtype, any two of the other floats of 16 bits or fewer unless both are float8, and any two of
/// bool, the integers and float64, and float64 to the floats of 16 bits.
CastKernel cast_kernel(ScalarType from, ScalarType to);

/// The same with streamed stores; only the most used pairs have one.
CastKernel streaming_cast_kernel(ScalarType from, ScalarType to);

/// From float64 or an integer of 32 or 64 bits to float32, rounding to odd: a second rounding, to a
/// narrower float, then gives what one rounding would.
CastKernel round_to_odd_kernel(ScalarType from);

}  // namespace plait::cpu
