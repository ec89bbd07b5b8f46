#include "cpu/copy/tile_schedule.h"

#include <cstdlib>
#include <numeric>

#include "core/src/memory/poison.h"
#include "cpu/runtime/tuning.h"

namespace plait::cpu {
namespace {

// A smaller job is likely to be in the second-level cache already.
constexpr std::int64_t kPrefetchTraffic = 1 << 20;
// Scattered stores wait longer for their lines than a flat copy's do, so streaming pays sooner.
constexpr std::int64_t kEarlierStreaming = 2;
// In a shorter run, the partial lines at the ends outweigh the whole ones that can be streamed.
constexpr std::int64_t kMinStreamedRunBytes = 128;
// The bytes after which a first-level cache's sets repeat, and half of the lines that each holds.
constexpr std::int64_t kCacheWay = 4096;
constexpr std::int64_t kMaxColumnsPerSet = 4;
// Short columns are taken many at a time, to spread the cost of the calls.
constexpr std::int64_t kMinStripBytes = 8 << 10;

}  // namespace

TileSchedule::TileSchedule(const detail::CopyPlan& copy_plan, std::int64_t traffic)
    : plan(copy_plan),
      tiling(plan, traffic),
      src_width(element_size(plan.dtypes[kSrc])),
      dst_width(element_size(plan.dtypes[kDst])),
      cell_bytes(tiling.cell * tiling.width),
      dst_cell_bytes(tiling.cell * dst_width),
      kernels(move_kernels()),
      transpose(transpose_kernel(cell_bytes)),
      stager(plan.dtypes[kSrc], tiling.staged ? plan.dtypes[kDst] : plan.dtypes[kSrc], false),
      writer(tiling.staged ? plan.dtypes[kDst] : plan.dtypes[kSrc], plan.dtypes[kDst], false) {
  choose_reading(traffic);
  choose_writing(traffic);
  shape_buffers();
}

void TileSchedule::choose_reading(std::int64_t traffic) {
  // Tiles of several segments are read nearly in order, which the hardware prefetches by itself.
  prefetches = traffic >= kPrefetchTraffic && tiling.src_step == src_width &&
               tiling.tile_columns <= tiling.segment();
  std::int64_t elements = 1;
  std::int64_t span = 1;
  std::int64_t end = 1;
  for (int i = 0; i < plan.rank; ++i) {
    const detail::CopyAxis& axis = plan.axes[i];
    elements *= axis.strides[kSrc] == 0 ? 1 : axis.size;
    span += (axis.size - 1) * std::abs(axis.strides[kSrc]);
    end += (axis.size - 1) * std::max<std::int64_t>(axis.strides[kSrc], 0);
  }
  readable_bytes = span == elements && !detail::kReadsOnlyElements ? end * src_width : INT64_MIN;
}

void TileSchedule::choose_writing(std::int64_t traffic) {
  const Walk& columns = tiling.columns_in_dst;
  const bool dense = tiling.dst_step == dst_width;
  const std::int64_t column_bytes = tiling.rows() * dst_cell_bytes;
  adjacent_columns = dense && tiling.tiles_down == 1 && columns[0].stride == column_bytes;

  auto starts = static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(plan.data[kDst]));
  for (int i = 0; i < columns.rank(); ++i) starts |= columns[i].stride;
  const auto whole_lines = [&](std::int64_t bytes) { return (starts | bytes) % kCacheLine == 0; };

  const std::int64_t run = column_bytes * (adjacent_columns ? columns[0].size : 1);
  scatters = !dense || run < kCacheLine;
  const bool streams = traffic >= streaming_traffic / kEarlierStreaming && !scatters &&
                       (whole_lines(run) || run >= kMinStreamedRunBytes);
  if (streams)
    writer =
        RunCopier(tiling.staged ? plan.dtypes[kDst] : plan.dtypes[kSrc], plan.dtypes[kDst], true);
  const bool tiles_split_lines =
      tiling.tiles_down > 1 && !whole_lines(tiling.tile_rows * dst_cell_bytes);
  extra_rows = streams && tiles_split_lines ? ceil_div(kCacheLine, dst_cell_bytes) : 0;

  // The columns of a strip are written a little each in turn, so they must not evict each other.
  const std::int64_t columns_per_set =
      kCacheLine / cell_bytes * std::gcd(columns[0].stride, kCacheWay) / kCacheWay;
  writes_in_place = !streams && !scatters && !writer.converts() &&
                    tiling.tile_columns <= tiling.segment() && columns_per_set <= kMaxColumnsPerSet;
}

void TileSchedule::shape_buffers() {
  const std::int64_t rows = tiling.tile_rows + extra_rows;
  // An odd number of lines spreads the columns over all the cache's sets.
  strip_pitch =
      adjacent_columns ? rows * cell_bytes : round_up(rows * cell_bytes, kCacheLine) | kCacheLine;
  const std::int64_t groups = kMinStripBytes / (strip_pitch * tiling.min_strip_columns);
  strip_columns =
      std::min(std::max<std::int64_t>(groups, 1) * tiling.min_strip_columns, tiling.tile_columns);

  const std::int64_t block = ceil_div(kTransposeBlockBytes, cell_bytes);
  strip_bytes = round_up((strip_columns + block) * strip_pitch + kTransposeSpill, kCacheLine);
  stage_pitch = round_up(tiling.tile_columns * cell_bytes, kCacheLine) | kCacheLine;
  const std::int64_t staged = tiling.staged ? rows * stage_pitch : strip_columns * strip_pitch;
  stage_bytes = round_up(staged + kTransposeBlockBytes, kCacheLine);
  converted_bytes = scatters && writer.converts()
                        ? round_up(strip_columns * strip_pitch / src_width * dst_width, kCacheLine)
                        : 0;
  table_bytes = round_up((rows + block) * std::int64_t{sizeof(std::int64_t)}, kCacheLine);
}

}  // namespace plait::cpu
