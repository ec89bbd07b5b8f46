// A tile is transposed a strip of columns at a time, from the source into a buffer in the
// first-level cache, and each column then goes to the destination as one run, converted on the way.
// All the while the next tile is prefetched, so that memory is read and written at once.

#include <algorithm>
#include <utility>

#include "core/src/float_environment.h"
#include "core/src/poison.h"
#include "cpu/engines.h"
#include "cpu/parallel.h"
#include "cpu/row_table.h"
#include "cpu/scratch.h"
#include "cpu/tile_schedule.h"
#include "cpu/tuning.h"

namespace plait::cpu {
namespace {

// A strip is converted in pieces of this size, with some prefetching between them.
constexpr std::int64_t kConvertedPieceBytes = 1024;

/// One thread's part of a copy.
class TileWorker {
 public:
  TileWorker(const TileSchedule& copy, std::byte* scratch)
      : copy_(copy),
        tiling_(copy.tiling),
        strip_(scratch),
        stage_(strip_ + copy.strip_bytes),
        rows_(stage_ + copy.stage_bytes),
        next_rows_(stage_ + copy.stage_bytes + copy.table_bytes),
        staged_rows_(stage_ + copy.stage_bytes + 2 * copy.table_bytes) {}

  void run(std::int64_t begin, std::int64_t end) {
    const detail::DefaultFloatEnvironment environment;
    for (std::int64_t index = begin; index < end; ++index) {
      ahead_ = copy_.prefetches && index + 1 < tiling_.tiles()
                   ? prefetcher_for(tiling_.locate(index + 1))
                   : Prefetcher();
      move_tile(tiling_.locate(index));
      ahead_.fetch(INT64_MAX);  // whatever is left
    }
    if (copy_.streams) copy_.kernels.fence();
  }

 private:
  Prefetcher prefetcher_for(const Tile& tile) {
    next_rows_.set(tiling_.rows_in_src, tile.row, copy_.rows_to_read(tile), copy_.cell_bytes);
    const std::byte* start =
        copy_.plan.src + next_rows_.start() + Cursor(tiling_.columns_in_src, tile.column).offset();
    const std::int64_t bytes = tile.columns * copy_.cell_bytes;
    if (next_rows_.is_packed(bytes))
      return {start, next_rows_.offsets(), 1, bytes * copy_.rows_to_read(tile)};
    // A row that starts inside a line shares it with the tile before, if there is one.
    const std::int64_t skip =
        tile.column % tiling_.segment() == 0 ? 0 : std::min(bytes, kCacheLine) - 1;
    return {start + skip, next_rows_.offsets(), copy_.rows_to_read(tile),
            bytes + kCacheLine - 1 - skip};
  }

  void move_tile(const Tile& tile) {
    rows_.set(tiling_.rows_in_src, tile.row, copy_.rows_to_read(tile), copy_.cell_bytes);
    Cursor source(tiling_.columns_in_src, tile.column);
    Cursor target(tiling_.columns_in_dst, tile.column);
    for (std::int64_t left = tile.columns; left > 0; left -= copy_.strip_columns) {
      const std::int64_t columns = std::min(left, copy_.strip_columns);
      for (std::int64_t done = 0, count = 0; done < columns; done += count) {
        count = std::min(columns - done, source.left());
        transpose(tile, source, count, strip_ + done * copy_.strip_pitch);
        source.advance(count);
      }
      const std::byte* finished = copy_.conversion.empty() ? strip_ : converted(columns);
      for (std::int64_t done = 0, count = 0; done < columns; done += count) {
        count = std::min(columns - done, target.left());
        write(tile, finished + done * copy_.converted_pitch, count,
              copy_.plan.dst + target.offset());
        target.advance(count);
      }
    }
  }

  void transpose(const Tile& tile, const Cursor& source, std::int64_t columns, std::byte* strip) {
    const std::int64_t offset = rows_.start() + source.offset();
    const std::int64_t row_bytes = columns * copy_.cell_bytes;
    TransposeSource matrix{.data = copy_.plan.src + offset,
                           .row_offsets = rows_.offsets(),
                           .rows = copy_.rows_to_read(tile),
                           .columns = columns,
                           .cell_bytes = copy_.cell_bytes,
                           .packed = rows_.is_packed(row_bytes),
                           .aliased = tiling_.aliased};
    // Whole blocks read on past the last column, which is safe only where there is more source.
    const std::int64_t reach = row_bytes + kTransposeBlockBytes;
    const bool safe =
        reach <= source.left() * copy_.cell_bytes ||
        (!detail::kReadsOnlyElements && offset + rows_.highest() + reach <= copy_.readable_bytes);
    if (!safe || tiling_.src_step != copy_.src_width) stage(tile, matrix);
    copy_.transpose(strip, copy_.strip_pitch, matrix, ahead_);
  }

  /// Points `matrix` at a packed copy of itself.
  void stage(const Tile& tile, TransposeSource& matrix) {
    const std::int64_t row_bytes = matrix.columns * matrix.cell_bytes;
    Cursor cursor(tiling_.rows_in_src, tile.row);
    for (std::int64_t row = 0, count = 0; row < matrix.rows; row += count) {
      count = std::min(matrix.rows - row, cursor.left());
      copy_.kernels.move[width_index(copy_.src_width)](
          {stage_ + row * row_bytes, copy_.src_width, row_bytes},
          {matrix.data + matrix.row_offsets[row], tiling_.src_step, tiling_.rows_in_src[0].stride},
          matrix.columns * tiling_.cell, count);
      cursor.advance(count);
    }
    Walk packed;
    packed.add(matrix.rows, row_bytes);
    staged_rows_.set(packed, 0, matrix.rows, matrix.cell_bytes);
    matrix.data = stage_;
    matrix.row_offsets = staged_rows_.offsets();
    matrix.packed = true;
    matrix.aliased = false;
  }

  const std::byte* converted(std::int64_t columns) {
    const std::int64_t count = columns * copy_.strip_pitch / copy_.src_width;
    const std::int64_t piece = kConvertedPieceBytes / copy_.src_width;
    for (std::int64_t done = 0; done < count; done += piece) {
      ahead_.fetch(kConvertedPieceBytes / (3 * kCacheLine));
      copy_.conversion(stage_ + done * copy_.dst_width, strip_ + done * copy_.src_width,
                       std::min(piece, count - done));
    }
    return stage_;
  }

  void write(const Tile& tile, const std::byte* strip, std::int64_t columns, std::byte* dst) {
    const std::int64_t pitch = tiling_.columns_in_dst[0].stride;
    const std::int64_t bytes = tile.rows * copy_.dst_cell_bytes;
    dst += tile.row * tiling_.cell * tiling_.dst_step;
    Runs runs{.dst = dst,
              .dst_pitch = pitch,
              .src = strip,
              .src_pitch = copy_.converted_pitch,
              .bytes = bytes,
              .count = columns,
              .spare_bytes = (copy_.rows_to_read(tile) - tile.rows) * copy_.dst_cell_bytes,
              .skip_partial_start = tile.row > 0 && copy_.extra_rows > 0};
    if (copy_.adjacent_columns) runs.bytes *= std::exchange(runs.count, 1);
    if (copy_.streams) return copy_.kernels.stream_runs(runs, ahead_);
    if (tiling_.dst_step == copy_.dst_width && runs.bytes > kCacheLine)
      return copy_.kernels.store_runs(runs, ahead_);
    ahead_.fetch(columns * tile.rows * copy_.cell_bytes / (2 * kCacheLine));
    copy_.kernels.move[width_index(copy_.dst_width)](
        {dst, tiling_.dst_step, pitch}, {strip, copy_.dst_width, copy_.converted_pitch},
        tile.rows * tiling_.cell, columns);
  }

  const TileSchedule& copy_;
  const Tiling& tiling_;
  std::byte* strip_;
  std::byte* stage_;
  RowTable rows_;
  RowTable next_rows_;
  RowTable staged_rows_;
  Prefetcher ahead_;
};

}  // namespace

void copy_tiled(const detail::CopyPlan& plan, const Context& context) {
  const std::int64_t traffic =
      plan.numel * (element_size(plan.src_dtype) + element_size(plan.dst_dtype));
  const TileSchedule copy(plan, traffic);
  const std::int64_t tiles = copy.tiling.tiles();
  const Team team(context, std::min(traffic / kTrafficPerThread, tiles));
  const Scratch scratch(team.size() * copy.scratch_bytes());
  const std::int64_t grain =
      std::max<std::int64_t>(traffic_per_grain(traffic) / (traffic / tiles), 1);
  team.for_each(tiles, grain, [&](int member, std::int64_t begin, std::int64_t end) {
    TileWorker(copy, scratch.data() + member * copy.scratch_bytes()).run(begin, end);
  });
}

}  // namespace plait::cpu
