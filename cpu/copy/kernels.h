#pragma once

// The innermost loops, compiled once per instruction set. Each `*_kernels()` gives those of the
// best one that the machine has. Sources and destinations never overlap.

#include <plait/scalar_type.h>

#include <bit>
#include <cstddef>
#include <cstdint>

#include "cpu/simd/prefetch.h"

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

/// Runs of `bytes` in a buffer, and where they go.
struct Runs {
  std::byte* dst = nullptr;
  const std::int64_t* dst_offsets;
  const std::byte* src;
  std::int64_t src_pitch;
  std::int64_t bytes = 0;
  std::int64_t count = 0;
  /// Only whole cache lines can be streamed. So runs that others continue may leave their last,
  /// partial lines to those, which join them: they find those bytes before their own in the buffer.
  /// Runs that join also leave.
  bool join = true;
  bool leave = true;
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
  /// Writes whole cache lines past the cache, and the partial ones at the ends through it.
  void (*stream)(std::byte* dst, const std::byte* src, std::int64_t bytes);
  void (*stream_runs)(const Runs& runs, Prefetcher& ahead);
  void (*store_runs)(const Runs& runs, Prefetcher& ahead);
  /// Repeats a pattern of 16 bytes, from its first.
  void (*fill)(std::byte* dst, std::int64_t bytes, const std::byte* pattern, bool stream);
  /// Must follow a thread's streamed stores, before another thread reads them.
  void (*fence)();
};
const MoveKernels& move_kernels();

/// Converts `count` adjacent elements. Needs the default floating-point environment.
using CastKernel = void (*)(std::byte* dst, const std::byte* src, std::int64_t count);

/// Null unless the pair has a kernel of its own. These have one: float32 to and from every real
/// dtype, any two of the other floats of 16 bits or fewer, and any two of
/// bool, the integers and float64, and float64 to the floats of 16 bits.
CastKernel cast_kernel(ScalarType from, ScalarType to);

/// The same with streamed stores; only the most used pairs have one.
CastKernel streaming_cast_kernel(ScalarType from, ScalarType to);

/// From float64 or an integer of 32 or 64 bits to float32, rounding to odd: a second rounding, to a
/// narrower float, then gives what one rounding would.
CastKernel round_to_odd_kernel(ScalarType from);

}  // namespace plait::cpu
