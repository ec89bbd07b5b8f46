#pragma once

#include <array>
#include <cstdint>

#include "cpu/copy/engines.h"
#include "cpu/runtime/cursor.h"

namespace plait::cpu {

/// How many cells a part of a Permutation has along each axis.
using Box = std::array<std::int64_t, kMaxRank>;

/// The cells of a box that follow one another on one side, and over how many axes they do.
struct Run {
  std::int64_t cells = 1;
  int axes = 0;
};

/// The memory that a box takes on one side: `bytes` from `start` plus each offset of `places`.
struct Footprint {
  std::int64_t start = 0;
  std::int64_t bytes = 0;
  Walk places;
};

/// A copy, as the tiled engine sees it. What moves is a cell: one element, or a short run of them
/// that is adjacent on both sides. The axes go from the destination's innermost outwards, and their
/// strides count bytes. `side` is kDst or kSrc.
struct Permutation {
  /// `plan` must need tiles.
  explicit Permutation(const detail::CopyPlan& plan);

  std::int64_t cell_bytes(int side) const { return cell * widths[side]; }
  std::int64_t size(int axis) const { return axes[axis].size; }
  std::int64_t stride(int axis, int side) const { return axes[axis].strides[side]; }

  Box whole() const;
  std::int64_t cells_of(const Box& box) const;
  Run run_of(const Box& box, int side) const;
  Footprint footprint_of(const Box& box, int side) const;

  /// Has the side count as one run, since it goes through a buffer that leaves out its gaps.
  void close_gaps(int side) {
    gapped[side] = true;
    run_axes[side] = rank;
  }

  int rank;
  std::int64_t cell;  // elements
  std::int64_t widths[2];
  detail::CopyAxis axes[kMaxRank];
  /// The axes from each side's innermost outwards, and how many of them leave no gaps.
  int order[2][kMaxRank];
  int run_axes[2] = {};
  bool gapped[2] = {};
};

}  // namespace plait::cpu
