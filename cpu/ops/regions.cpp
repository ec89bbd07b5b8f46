#include "cpu/ops/regions.h"

#include <cstring>

#include "cpu/copy/conversion.h"
#include "cpu/copy/engines.h"

namespace plait::cpu {
namespace {

std::byte* bytes_of(const void* data) { return static_cast<std::byte*>(const_cast<void*>(data)); }

/// `side` is kDst to write the region, and kSrc to read it.
void move(const Region& region, int side, Elements packed, std::byte* tiles) {
  const Walk& walk = region.walk;
  Elements both[2] = {packed, packed};
  both[side] = {region.data, region.dtype};
  const auto& [to, from] = both;
  std::int64_t stride = element_size(packed.dtype);
  if (region.adjacent() == walk.count()) {
    if (to.dtype != from.dtype) {
      return Conversion(from.dtype, to.dtype)(bytes_of(to.data), bytes_of(from.data), walk.count());
    }
    std::memcpy(bytes_of(to.data), from.data, walk.count() * stride);
    return;
  }
  detail::CopyAxis axes[kMaxRank];
  for (int d = 0; d < walk.rank(); stride *= walk[d++].size) {
    axes[d] = {walk[d].size, {stride, stride}};
    axes[d].strides[side] = walk[d].stride;
  }
  copy_box(to, from, std::span(axes, walk.rank()), tiles);
}

}  // namespace

void read_region(void* values, ScalarType type, const Region& region, std::byte* tiles) {
  move(region, kSrc, {values, type}, tiles);
}

void write_region(const Region& region, const void* values, ScalarType type, std::byte* tiles) {
  move(region, kDst, {values, type}, tiles);
}

void copy_box(Elements to, Elements from, std::span<const detail::LoopAxis<2>> axes,
              std::byte* tiles) {
  detail::CopyPlan plan;
  plan.data[kDst] = bytes_of(to.data);
  plan.data[kSrc] = bytes_of(from.data);
  plan.dtypes[kDst] = to.dtype;
  plan.dtypes[kSrc] = from.dtype;
  for (detail::CopyAxis axis : axes) {
    if (axis.size == 0) return;
    for (const int side : {kDst, kSrc}) {
      axis.strides[side] >>= width_index(element_size(plan.dtypes[side]));
    }
    plan.insert(axis);
  }
  plan.finish();
  copy_on_this_thread(plan, std::span(tiles, tiles != nullptr ? kTileBytes : 0));
}

void copy_matrix(const detail::Matrix& to, const detail::Matrix& from, std::int64_t rows,
                 std::int64_t columns) {
  const std::int64_t width = element_size(to.first.dtype);
  if (to.first.dtype == from.first.dtype && to.first.step == width && from.first.step == width &&
      columns * width >= kCacheLine) {
    for (std::int64_t i = 0; i < rows; ++i) {
      std::memcpy(to.row(i).data, from.row(i).data, columns * width);
    }
    return;
  }
  const detail::LoopAxis<2> axes[] = {{rows, {to.pitch, from.pitch}},
                                      {columns, {to.first.step, from.first.step}}};
  copy_box({to.first.data, to.first.dtype}, {from.first.data, from.first.dtype}, axes, nullptr);
}

}  // namespace plait::cpu
