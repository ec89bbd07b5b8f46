#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "cpu/copy/run_copier.h"
#include "cpu/copy/tiling.h"

namespace plait::cpu {

/// The bytes between a box's cells along each axis.
using Strides = std::array<std::int64_t, kMaxRank>;

/// What is decided once for a tiled copy, and shared by its threads: the order of its strips, and
/// where each lies on its way.
struct TileSchedule : Tiling {
  TileSchedule(const detail::CopyPlan& copy_plan, std::int64_t traffic);

  const detail::CopyPlan& plan;

  enum class Output {
    Direct,     // a strip is transposed into the destination
    Runs,       // into a buffer, from which `writer` takes each run
    Scattered,  // into a buffer, which is left to the linear engine
  };
  Output output;
  /// From the source to the stage, and from a strip's buffer on. At most one converts.
  RunCopier stager;
  RunCopier writer;

  /// Where a strip is transposed from and to: a side itself, or a buffer.
  Strides from;
  Strides to;
  std::int64_t stage_bytes = 0;
  /// In a buffer, a strip is its runs in the destination, in the order of the source.
  Run run;
  Walk runs;
  std::int64_t run_pitch = 0;
  /// The bytes before a ragged run that make a line of the destination.
  std::int64_t carry_bytes = 0;

  /// Steps of `step` cells along `axis`, innermost first. The first `tile_loops` make a tile.
  struct Loop {
    int axis;
    std::int64_t step;
    std::int64_t count;
  };
  static constexpr int kMaxLoops = kMaxRank + 2;  // a tile and a band can each end within an axis
  Loop loops[kMaxLoops];
  int loop_count = 0;
  int tile_loops = 0;
  std::int64_t strips_per_tile = 1;
  std::int64_t tiles = 1;
  /// The strip that continues one's ragged runs comes this many after it; 0 if none does.
  std::int64_t carries = 0;

  /// A tile's lines in the source, if they are prefetched: `lines_per_run` of each run.
  Footprint fetched;
  std::int64_t lines_per_run = 0;

 private:
  void lay_out_stage();
  void lay_out_runs();
  void order_strips();
  void choose_fetching();
};

/// A place in the order of the strips. Near the tensor's edges, a strip may be cut short or empty.
class StripCursor {
 public:
  /// At the first strip of a tile.
  StripCursor(const TileSchedule& copy, std::int64_t tile) : copy_(copy) {
    std::fill_n(origin_, copy.rank, 0);
    std::fill_n(index_, copy.loop_count, 0);
    for (int i = copy.tile_loops; tile > 0; tile /= copy.loops[i++].count) {
      move(i, tile % copy.loops[i].count);
    }
  }

  std::int64_t offset(int side) const { return offsets_[side]; }
  /// From the tile's start, in the stage.
  std::int64_t staged_offset() const { return staged_offset_; }

  bool is_whole() const { return cut_axes_ == 0; }
  /// The part of a box that starts here and lies inside the tensor.
  Box clip(const Box& box) const {
    Box inside = {};
    for (int axis = 0; axis < copy_.rank; ++axis) {
      inside[axis] = std::clamp<std::int64_t>(copy_.size(axis) - origin_[axis], 0, box[axis]);
    }
    return inside;
  }
  bool is_empty() const { return !is_whole() && copy_.cells_of(clip(copy_.strip)) == 0; }

  /// Takes a step of loop `first`. After the last, it starts again.
  void advance(int first = 0) {
    for (int i = first; i < copy_.loop_count; ++i) {
      if (index_[i] + 1 < copy_.loops[i].count) return move(i, 1);
      move(i, -index_[i]);
    }
  }

 private:
  void move(int loop, std::int64_t steps) {
    const int axis = copy_.loops[loop].axis;
    const std::int64_t cells = steps * copy_.loops[loop].step;
    index_[loop] += steps;
    origin_[axis] += cells;
    for (const int side : {kDst, kSrc}) offsets_[side] += cells * copy_.stride(axis, side);
    if (loop < copy_.tile_loops) staged_offset_ += cells * copy_.from[axis];
    const bool cut = origin_[axis] + copy_.strip[axis] > copy_.size(axis);
    cut_axes_ = (cut_axes_ & ~(1 << axis)) | int{cut} << axis;
  }

  const TileSchedule& copy_;
  std::int64_t index_[TileSchedule::kMaxLoops];
  std::int64_t origin_[kMaxRank];
  std::int64_t offsets_[2] = {};
  std::int64_t staged_offset_ = 0;
  int cut_axes_ = 0;
};

}  // namespace plait::cpu
