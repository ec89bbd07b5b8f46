#include "cpu/copy/tiling.h"

#include <algorithm>

#include "core/src/tensor/extents.h"
#include "cpu/copy/engines.h"
#include "cpu/copy/kernels.h"

namespace plait::cpu {
namespace {

using detail::CopyAxis;
using detail::CopyPlan;
using detail::magnitude;

// Fewer elements than this take longer to set up as tiles than to move one by one.
constexpr std::int64_t kMinTiledElements = 256;
// A longer run is read efficiently wherever it lies.
constexpr std::int64_t kMaxCellBytes = 1024;
// A column this long in the destination gains nothing from another axis.
constexpr std::int64_t kLongColumnBytes = 4096;
// A segment shorter than this leaves most lanes of a block empty.
constexpr std::int64_t kShortSegmentBytes = 28;

// A tile and the next, which is being prefetched, fit a second-level cache with room to spare.
constexpr std::int64_t kTileBytes = 64 << 10;
// A thin matrix gets taller tiles, of this size, over which to spread the cost of starting one.
constexpr std::int64_t kSmallTileBytes = 8 << 10;
// Streamed runs a power of two apart reach full speed from about this length.
constexpr std::int64_t kRunBytes = 1024;
// Half a first-level cache. Stores that miss it cost a third of the speed.
constexpr std::int64_t kMaxStripBytes = 16 << 10;
// With wide cells: enough that one extra row, read to finish a cache line, hardly counts.
constexpr std::int64_t kMinTileRows = 8;
// Rows a multiple of this apart share at most four sets of a first-level cache.
constexpr std::int64_t kAliasingPitch = 1024;
// At a multiple of this, a tile's rows also evict each other from the second-level cache and from
// the table of recent pages, so that prefetching them is of no use.
constexpr std::int64_t kThrashingPitch = 32 << 10;
// A staged tile is read in long runs. It may fill a second-level cache, if that leaves enough tiles
// to share among threads.
constexpr std::int64_t kStagedTileBytes = 512 << 10;
constexpr std::int64_t kMinStagedTiles = 32;
// Shorter runs cost more to stage one by one than it saves.
constexpr std::int64_t kMinStagedSegmentBytes = 512;

/// Whether the last axis is adjacent on both sides, and so belongs in the cell.
bool has_wide_cells(const CopyPlan& plan) { return plan.pattern() == detail::AccessPattern::Rows; }

/// The length of equal parts of `count`, each about `limit` at most; or all of it, if that is near.
std::int64_t even_part(std::int64_t count, std::int64_t limit, std::int64_t multiple) {
  if (count <= limit * 3 / 2) return count;
  const std::int64_t part = ceil_div(count, ceil_div(count, limit));
  return std::min(count, round_up(part, multiple));
}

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

Tile Tiling::locate(std::int64_t index) const {
  const std::int64_t row = index / tiles_across * tile_rows;
  const std::int64_t across = index % tiles_across;
  const std::int64_t span = std::max(segment(), tile_columns);
  const std::int64_t start = across / tiles_per_segment * span;
  const std::int64_t column = start + across % tiles_per_segment * tile_columns;
  return {row, column, std::min(tile_rows, rows() - row),
          std::min({tile_columns, start + span - column, columns() - column})};
}

Tiling::Tiling(const CopyPlan& plan, std::int64_t traffic) {
  const std::int64_t src_width = element_size(plan.dtypes[kSrc]);
  const std::int64_t dst_width = element_size(plan.dtypes[kDst]);
  if (has_wide_cells(plan)) cell = plan.inner().size;
  assign_axes(plan, has_wide_cells(plan) ? plan.rank - 1 : plan.rank);
  staged = needs_staging(src_width, dst_width, traffic);
  width = staged ? dst_width : src_width;
  const std::int64_t largest = staged ? kStagedTileBytes : kTileBytes;
  cut(std::clamp(traffic / kMinStagedTiles, kTileBytes, largest), cell * width, cell * dst_width);
}

bool Tiling::needs_staging(std::int64_t src_width, std::int64_t dst_width,
                           std::int64_t traffic) const {
  if (src_step != src_width || segment() * cell * src_width < kMinStagedSegmentBytes) return false;
  if (dst_width != src_width) return dst_width < src_width;  // fewer bytes to transpose
  return traffic >= kTileBytes * kMinStagedTiles && rows() > kMinTileRows &&
         cell * src_width < kCacheLine && rows_in_src[0].stride % kThrashingPitch == 0;
}

void Tiling::assign_axes(const CopyPlan& plan, int rank) {
  const std::int64_t src_width = element_size(plan.dtypes[kSrc]);
  const std::int64_t dst_width = element_size(plan.dtypes[kDst]);
  const int densest = plan.densest_axis(kSrc, rank);
  const std::int64_t row_stride = plan.axes[rank - 1].strides[kDst];
  src_step = plan.axes[densest].strides[kSrc] / cell * src_width;
  dst_step = row_stride / cell * dst_width;

  // Rows take the destination's axes from the inside out, but not one that a short segment needs.
  CopyAxis others[kMaxRank];
  std::copy_n(plan.axes, rank, others);
  const auto in_source_order = [](const CopyAxis& a, const CopyAxis& b) {
    return magnitude(a.strides[kSrc]) - 1 <
           magnitude(b.strides[kSrc]) - 1;  // a stride of 0 comes last
  };
  int count = rank;
  for (bool more = true; more;) {
    const CopyAxis& axis = others[--count];
    rows_in_src.add(axis.size, axis.strides[kSrc] * src_width);
    const CopyAxis& next = others[count - 1];
    const std::int64_t run = rows() * cell * dst_width;
    const auto src_run = static_cast<std::int64_t>(magnitude(next.strides[kSrc])) * src_width;
    // Runs shorter than a line are the greater evil.
    const std::int64_t short_segment =
        run < kCacheLine ? kTransposeBlockBytes / 2 : kShortSegmentBytes;
    const bool segment_needs_it = src_run != 0 && src_run < std::min(run, short_segment);
    more = count - 1 != densest && next.strides[kDst] == row_stride * rows() &&
           run < kLongColumnBytes && !segment_needs_it;
  }
  std::swap(others[0], others[densest]);
  for (int i = 1; i < count; ++i)
    std::swap(others[i], *std::min_element(others + i, others + count, in_source_order));
  for (int i = 0; i < count; ++i) {
    columns_in_src.add(others[i].size, others[i].strides[kSrc] * src_width);
    columns_in_dst.add(others[i].size, others[i].strides[kDst] * dst_width);
  }
}

void Tiling::cut(std::int64_t tile_bytes, std::int64_t cell_bytes, std::int64_t dst_cell_bytes) {
  const std::int64_t pitch = std::abs(rows_in_src[0].stride);
  aliased = !staged && pitch > kCacheLine && (pitch + kCacheLine / 2) % kAliasingPitch < kCacheLine;
  // Half a line of bytes leaves room for twice the rows, if the other half can wait in the cache.
  min_strip_columns = std::min<std::int64_t>(ceil_div(kCacheLine, cell_bytes),
                                             aliased ? kCacheLine : kCacheLine / 2);

  const std::int64_t small_tile = kSmallTileBytes / cell_bytes;
  const std::int64_t tile = tile_bytes / cell_bytes;
  std::int64_t run = std::min(ceil_div(staged ? kRunBytes / 2 : kRunBytes, dst_cell_bytes),
                              kMaxStripBytes / (min_strip_columns * cell_bytes));
  // Short segments are best read whole, even if that halves the runs.
  if (segment() * run > tile && segment() * run <= 2 * tile) run /= 2;
  const std::int64_t row_limit = std::max({run, small_tile / segment(), kMinTileRows});
  const std::int64_t rows_per_line = std::max<std::int64_t>(kCacheLine / dst_cell_bytes, 1);
  tile_rows = even_part(rows(), row_limit, rows_per_line);
  tiles_down = ceil_div(rows(), tile_rows);

  const std::int64_t column_limit = std::max<std::int64_t>(tile / tile_rows, 1);
  tile_columns = even_part(segment(), column_limit, min_strip_columns);
  tiles_per_segment = ceil_div(segment(), tile_columns);
  tiles_across = columns() / segment() * tiles_per_segment;
  if (!staged && tiles_per_segment == 1 && tile_rows * segment() * 4 <= small_tile) {
    tile_columns = std::min(column_limit / segment() * segment(), columns());
    tiles_across = ceil_div(columns(), tile_columns);
  }
}

}  // namespace plait::cpu
