// From a Granularity to the blocks that it cuts a tensor into.

#include "core/src/quant/granularity.h"

#include <algorithm>
#include <ostream>
#include <utility>

#include "core/src/base/message.h"
#include "core/src/base/rounding.h"
#include "core/src/tensor/extents.h"

namespace plait {

using detail::fail;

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
      result.counts[d] = detail::ceil_div(sizes[d], result.block[d]);
    }
    result.scale_sizes = result.counts;
  }
  return result;
}

}  // namespace plait
