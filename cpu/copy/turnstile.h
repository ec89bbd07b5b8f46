#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "cpu/copy/transposition.h"

namespace plait::cpu {

/// The fastest way to transpose and stream, for strips of one shape. Each block of a strip takes
/// the place, in a buffer, of as much of the strip before, which it writes out. Reading and writing
/// then overlap, and every store finds its line in the first-level cache. The buffer is squares of
/// 16 x 16 vectors: filled along their rows, they are emptied and refilled along their columns, and
/// so on.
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
  bool straddles;  // whether a block's rows may lie across two cache lines

  /// Where the strip in the buffer goes. If its runs are ragged, they join and leave as `Runs` do:
  /// `carry` has the line's worth before each, and gets its last.
  std::byte* dst = nullptr;
  const std::int64_t* run_offsets;
  std::byte* carry = nullptr;

  /// As many `lines` are prefetched as the strip has.
  const std::byte* fetched = nullptr;
  const std::int64_t* lines = nullptr;
};

using TurnstileKernel = void (*)(const Turnstile& turnstile);

/// For runs that all start at multiples of `alignment`, which is at most a cache line. Null if
/// there is none.
TurnstileKernel turnstile_kernel(std::int64_t cell_bytes, std::int64_t alignment);

}  // namespace plait::cpu
