#include "cpu/copy/tile_schedule.h"

#include <span>

#include "core/src/base/rounding.h"

namespace plait::cpu {
namespace {

/// An odd number of lines spreads a buffer's runs over all the cache's sets.
std::int64_t pitch_for(std::int64_t bytes) { return round_up(bytes, kCacheLine) | kCacheLine; }

}  // namespace

TileSchedule::TileSchedule(const detail::CopyPlan& copy_plan, std::int64_t traffic)
    : Tiling(copy_plan, traffic),
      plan(copy_plan),
      output(direct         ? Output::Direct
             : gapped[kDst] ? Output::Scattered
                            : Output::Runs),
      stager(plan.dtypes[kSrc], plan.dtypes[moved], false),
      writer(plan.dtypes[moved], plan.dtypes[kDst], streams),
      run(run_of(strip, kDst)) {
  for (int axis = 0; axis < rank; ++axis) {
    from[axis] = stride(axis, kSrc);
    to[axis] = stride(axis, kDst);
  }
  if (staged) lay_out_stage();
  if (output != Output::Direct) lay_out_runs();
  order_strips();
  if (prefetches && !gapped[kSrc]) choose_fetching();
}

void TileSchedule::lay_out_stage() {
  const int run_axes_here = run_of(tile, kSrc).axes;
  stage_bytes = moved_bytes();
  for (int i = 0; i < rank; ++i) {
    if (i == run_axes_here) stage_bytes = pitch_for(stage_bytes);
    from[order[kSrc][i]] = stage_bytes;
    stage_bytes *= tile[order[kSrc][i]];
  }
  stage_bytes += kBlockWidth;
}

void TileSchedule::lay_out_runs() {
  // There is room after a run for a column to spill, and before a ragged one for a carried line.
  if (ragged) carry_bytes = kCacheLine / widths[kDst] * widths[moved];
  run_pitch = pitch_for(run.cells * moved_bytes() + kBlockHeight + carry_bytes);
  std::int64_t bytes = moved_bytes();
  for (int axis = 0; axis < run.axes; bytes *= strip[axis++]) to[axis] = bytes;
  runs.add(1, 0);
  for (int i = 0; i < rank; ++i) {
    const int axis = order[kSrc][i];
    if (axis < run.axes) continue;
    to[axis] = runs.count() * run_pitch;
    runs.add(strip[axis], stride(axis, kDst));
  }
}

void TileSchedule::order_strips() {
  const auto add_loop = [&](int axis, std::int64_t step, std::int64_t extent) {
    if (step < extent) loops[loop_count++] = {axis, step, ceil_div(extent, step)};
  };
  const std::span by_source(order[kSrc], rank);
  for (const int axis : by_source) add_loop(axis, strip[axis], tile[axis]);
  tile_loops = loop_count;
  for (const int axis : by_source) add_loop(axis, tile[axis], band[axis]);
  for (int axis = 0; axis < run_axes[kDst]; ++axis) add_loop(axis, band[axis], size(axis));
  for (const int axis : by_source) {
    if (axis >= run_axes[kDst]) add_loop(axis, band[axis], size(axis));
  }

  std::int64_t strips = 1;
  for (int i = 0; i < loop_count; strips *= loops[i++].count) {
    (i < tile_loops ? strips_per_tile : tiles) *= loops[i].count;
    if (ragged && loops[i].axis == run.axes - 1 && carries == 0) carries = strips;
  }
}

void TileSchedule::choose_fetching() {
  fetched = footprint_of(tile, kSrc);
  std::int64_t starts = bytes_into_line(plan.data[kSrc]) | fetched.start;
  for (int i = 0; i < fetched.places.rank(); ++i) starts |= fetched.places[i].stride;
  for (int i = tile_loops; i < loop_count; ++i) {
    starts |= loops[i].step * stride(loops[i].axis, kSrc);
  }
  const std::int64_t overhang = starts % kCacheLine != 0 ? kCacheLine - 1 : 0;
  lines_per_run = ceil_div(fetched.bytes + overhang, kCacheLine);
}

}  // namespace plait::cpu
