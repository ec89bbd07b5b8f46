#include "cpu/copy/permutation.h"

#include <algorithm>
#include <cstdlib>

#include "core/src/tensor/extents.h"
#include "cpu/simd/prefetch.h"

namespace plait::cpu {
namespace {

using detail::CopyPlan;

// Fewer elements than this take longer to set up as tiles than to move one by one.
constexpr std::int64_t kMinTiledElements = 256;
// A longer run is read efficiently wherever it lies.
constexpr std::int64_t kMaxCellBytes = 1024;

/// Whether the last axis is adjacent on both sides, and so belongs in the cell.
bool has_wide_cells(const CopyPlan& plan) { return plan.pattern() == detail::AccessPattern::Rows; }

}  // namespace

bool needs_tiles(const CopyPlan& plan) {
  if (plan.numel < kMinTiledElements || plan.rank < 2) return false;
  if (!has_wide_cells(plan)) return plan.is_crosswise(kSrc);
  const int rank = plan.rank - 1;
  const std::int64_t cell = plan.inner().size;
  const int across = plan.densest_axis(kSrc, rank);
  return cell * element_size(plan.dtypes[kSrc]) <= kMaxCellBytes && across != rank - 1 &&
         plan.axes[rank - 1].strides[kSrc] != 0 && plan.axes[across].strides[kSrc] == cell &&
         plan.axes[rank - 1].strides[kDst] == cell;
}

Permutation::Permutation(const CopyPlan& plan)
    : rank(has_wide_cells(plan) ? plan.rank - 1 : plan.rank),
      cell(rank < plan.rank ? plan.inner().size : 1),
      widths{element_size(plan.dtypes[kDst]), element_size(plan.dtypes[kSrc])} {
  // Less one, a stride of 0 wraps to the largest.
  const auto distance = [&](int axis) { return detail::magnitude(stride(axis, kSrc)) - 1; };
  for (int axis = 0; axis < rank; ++axis) {
    axes[axis] = plan.axes[rank - 1 - axis];
    for (const int side : {kDst, kSrc}) axes[axis].strides[side] *= widths[side];
    order[kDst][axis] = axis;
    int at = axis;
    for (; at > 0 && distance(axis) <= distance(order[kSrc][at - 1]); --at) {
      order[kSrc][at] = order[kSrc][at - 1];
    }
    order[kSrc][at] = axis;
  }
  for (const int side : {kDst, kSrc}) {
    std::int64_t bytes = cell_bytes(side);
    for (int& count = run_axes[side]; count < rank && stride(order[side][count], side) == bytes;) {
      bytes *= size(order[side][count++]);
    }
    // Partial cache lines are dear to write one by one.
    if (run_axes[side] == 0 || (side == kDst && bytes < kCacheLine)) close_gaps(side);
  }
}

Box Permutation::whole() const {
  Box box = {};
  for (int axis = 0; axis < rank; ++axis) box[axis] = size(axis);
  return box;
}

std::int64_t Permutation::cells_of(const Box& box) const {
  std::int64_t cells = 1;
  for (int axis = 0; axis < rank; ++axis) cells *= box[axis];
  return cells;
}

Run Permutation::run_of(const Box& box, int side) const {
  Run run;
  while (run.axes < run_axes[side]) {
    const int axis = order[side][run.axes++];
    run.cells *= box[axis];
    if (box[axis] < size(axis)) break;
  }
  return run;
}

Footprint Permutation::footprint_of(const Box& box, int side) const {
  Footprint footprint;
  footprint.bytes = cell_bytes(side);
  footprint.places.add(1, 0);
  for (int i = 0; i < rank; ++i) {
    const int axis = order[side][i];
    const std::int64_t step = stride(axis, side);
    if (std::abs(step) < footprint.bytes + kCacheLine) {  // no line lies wholly in a gap
      footprint.start += std::min<std::int64_t>((box[axis] - 1) * step, 0);
      footprint.bytes += (box[axis] - 1) * std::abs(step);
    } else {
      footprint.places.add(box[axis], step);
    }
  }
  return footprint;
}

}  // namespace plait::cpu
