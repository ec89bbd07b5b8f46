#include "cpu/ops/floats.h"

#include <cstring>

#include "cpu/copy/engines.h"
#include "cpu/copy/kernels.h"

namespace plait::cpu {
namespace {

/// `side` is kDst to write the row, and kSrc to read it.
void move_adjacent(const Row& row, int side, const float* floats, std::int64_t count) {
  auto* const bytes = reinterpret_cast<std::byte*>(const_cast<float*>(floats));
  if (row.dtype == kFloat32) {
    std::memcpy(side == kDst ? row.data : bytes, side == kDst ? bytes : row.data,
                count * sizeof(float));
  } else if (side == kDst) {
    cast_kernel(kFloat32, row.dtype)(row.data, bytes, count);
  } else {
    cast_kernel(row.dtype, kFloat32)(bytes, row.data, count);
  }
}

void move(const Region& region, int side, const float* floats, float* tiles) {
  const Walk& walk = region.walk;
  const Row first = {region.data, region.dtype, walk[0].stride};
  if (walk.rank() == 1 && is_dense(first)) return move_adjacent(first, side, floats, walk.count());
  detail::CopyPlan plan;
  plan.data[side] = region.data;
  plan.dtypes[side] = region.dtype;
  plan.data[1 - side] = reinterpret_cast<std::byte*>(const_cast<float*>(floats));
  plan.dtypes[1 - side] = kFloat32;
  for (int d = 0; d < walk.rank(); ++d) {
    detail::CopyAxis axis = {walk[d].size, {plan.numel, plan.numel}};
    axis.strides[side] = walk[d].stride >> width_index(element_size(region.dtype));
    plan.insert(axis);
  }
  plan.finish();
  copy_on_this_thread(plan, {reinterpret_cast<std::byte*>(tiles),
                             tiles != nullptr ? kTileFloats * sizeof(float) : 0});
}

void move(const Row& row, int side, const float* floats, std::int64_t count) {
  if (count == 0) return;
  if (is_dense(row)) return move_adjacent(row, side, floats, count);
  Region region;
  region.data = row.data;
  region.dtype = row.dtype;
  region.walk.add(count, row.step);
  move(region, side, floats, nullptr);
}

}  // namespace

void read_floats(float* out, const Region& region, float* tiles) { move(region, kSrc, out, tiles); }

void write_floats(const Region& region, const float* values, float* tiles) {
  move(region, kDst, values, tiles);
}

void read_floats(float* out, const Row& row, std::int64_t count) { move(row, kSrc, out, count); }

void write_floats(const Row& row, const float* values, std::int64_t count) {
  if (row.data != reinterpret_cast<const std::byte*>(values)) move(row, kDst, values, count);
}

}  // namespace plait::cpu
