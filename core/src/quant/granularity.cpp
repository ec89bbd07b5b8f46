// From a Granularity to the grid of blocks that backends work on.

#include "core/src/quant/granularity.h"

#include <algorithm>
#include <ostream>
#include <utility>

#include "core/src/base/message.h"
#include "core/src/quant/plan.h"
#include "core/src/tensor/extents.h"

namespace plait {
namespace {

using detail::BlockAxis;
using detail::fail;

std::int64_t block_count(std::int64_t size, std::int64_t block) {
  return size == 0 ? 0 : (size - 1) / block + 1;
}

/// Makes `outer` stand for both axes, if its blocks are then still runs of one length.
bool merge(BlockAxis& outer, const BlockAxis& inner) {
  if (inner.block == inner.size) {
    outer.block *= inner.size;
  } else if (outer.block == 1 && (outer.size == 1 || inner.size % inner.block == 0)) {
    outer.block = inner.block;
  } else {
    return false;
  }
  outer.size *= inner.size;
  return true;
}

}  // namespace

Granularity Granularity::per_channel(std::int64_t axis) {
  Granularity granularity;
  granularity.axis_ = axis;
  return granularity;
}

Granularity Granularity::per_block(Dims block) {
  if (block.empty() || *std::min_element(block.begin(), block.end()) < 1) {
    fail(ErrorCode::InvalidArgument, "per_block", "the block is ", block,
         "; give one size or more, each at least 1");
  }
  Granularity granularity;
  granularity.block_ = std::move(block);
  return granularity;
}

Dims Granularity::scale_sizes(const Dims& sizes) const {
  detail::checked_numel("scale_sizes", sizes);
  return detail::apply_granularity("scale_sizes", *this, sizes).scale_sizes;
}

std::string to_string(const Granularity& granularity) {
  if (const auto axis = granularity.axis()) return detail::join_text("per channel of axis ", *axis);
  const Dims block = granularity.block();
  return block.empty() ? "per tensor" : detail::join_text("per block of ", block);
}

std::ostream& operator<<(std::ostream& out, const Granularity& granularity) {
  return out << to_string(granularity);
}

detail::Blocking detail::apply_granularity(const char* operation, const Granularity& granularity,
                                           const Dims& sizes) {
  const auto rank = static_cast<std::int64_t>(sizes.size());
  const Dims block = granularity.block();
  const std::optional<std::int64_t> axis = granularity.axis();
  if (block.size() > sizes.size() || (axis && (*axis < -rank || *axis >= rank))) {
    fail(ErrorCode::OutOfRange, operation, "sizes ", sizes, " have too few axes for scales ",
         granularity);
  }
  Blocking result = {sizes, Dims::filled(sizes.size(), 1), {}};
  for (std::int64_t& size : result.block) size = std::max<std::int64_t>(size, 1);
  if (axis) {
    const auto d = static_cast<std::size_t>(*axis < 0 ? *axis + rank : *axis);
    result.block[d] = 1;
    result.counts[d] = sizes[d];
    result.scale_sizes = {sizes[d]};
  } else if (!block.empty()) {
    const std::size_t leading = sizes.size() - block.size();
    for (std::size_t d = 0; d < sizes.size(); ++d) {
      result.block[d] = d < leading ? 1 : std::min(result.block[d], block[d - leading]);
      result.counts[d] = block_count(sizes[d], result.block[d]);
    }
    result.scale_sizes = result.counts;
  }
  return result;
}

detail::BlockGrid detail::plan_blocks(const Dims& sizes, const Dims& block, int codes_per_element) {
  BlockGrid grid = {.rank = 0, .numel = 1, .blocks = 1, .axes = {}};
  for (std::size_t d = 0; d < sizes.size(); ++d) {
    const BlockAxis axis = {sizes[d], block[d], 0};
    const bool padded = d + 1 == sizes.size() && axis.size % codes_per_element != 0;
    if (grid.rank == 0 || padded || !merge(grid.axes[grid.rank - 1], axis)) {
      grid.axes[grid.rank++] = axis;
    }
  }
  if (grid.rank == 0) grid.axes[grid.rank++] = {1, 1, 0};
  for (int i = grid.rank - 1; i >= 0; --i) {
    BlockAxis& axis = grid.axes[i];
    axis.block_stride = grid.blocks;
    grid.blocks *= block_count(axis.size, axis.block);
    grid.numel *= axis.size;
  }
  return grid;
}

}  // namespace plait
