#include "core/src/quant/plan.h"

#include "core/src/backend/loop_plan.h"
#include "core/src/base/rounding.h"

namespace plait::detail {
namespace {

enum Operand { kValues, kCodes, kScales, kOperands };
using BlockLoops = LoopPlan<kOperands, 2 * kMaxRank>;

/// Two loops for each axis: over its blocks, and inside one, where the scale stays the same. They
/// run past the end of a last block that is cut short.
BlockLoops loops_of(const Dims& sizes, const Dims& block, int codes_per_element) {
  BlockLoops loops;
  std::int64_t values = 1;
  std::int64_t codes = 1;
  std::int64_t scales = 1;
  for (std::size_t d = sizes.size(); d-- > 0;) {
    const std::int64_t blocks = ceil_div(sizes[d], block[d]);
    loops.insert({block[d], {values, codes, 0}});
    loops.insert({blocks, {block[d] * values, block[d] * codes, scales}});
    values *= sizes[d];
    codes *= d + 1 == sizes.size() ? round_up(sizes[d], codes_per_element) : sizes[d];
    scales *= blocks;
  }
  loops.finish();
  return loops;
}

}  // namespace

BlockGrid plan_blocks(const Dims& sizes, const Dims& block, int codes_per_element) {
  BlockGrid grid = {.rank = 0, .numel = 1, .blocks = 1, .axes = {}};
  for (std::size_t d = 0; d < sizes.size(); ++d) {
    grid.numel *= sizes[d];
    grid.blocks *= ceil_div(sizes[d], block[d]);
  }
  // Of the loops that merging leaves, one over blocks and the one inside them make an axis again.
  const BlockLoops loops = loops_of(sizes, block, codes_per_element);
  std::int64_t span = grid.numel;
  for (int d = 0; d < loops.rank; ++d) {
    const auto& outer = loops.axes[d];
    const auto* inner = &outer;
    if (d + 1 < loops.rank) {
      const auto& next = loops.axes[d + 1];
      const bool inside = next.strides[kScales] == 0 && outer.strides[kScales] != 0 &&
                          outer.strides[kCodes] == next.size * next.strides[kCodes];
      if (inside) inner = &loops.axes[++d];
    }
    grid.axes[grid.rank++] = {span / inner->strides[kValues],
                              inner->strides[kScales] == 0 ? inner->size : 1,
                              outer.strides[kScales]};
    span = inner->strides[kValues];
  }
  // Rows of one value have no loop, but each starts a byte of packed codes.
  if (loops.inner().strides[kCodes] != 1) grid.axes[grid.rank++] = {1, 1, 0};
  return grid;
}

}  // namespace plait::detail
