#include "cpu/copy/tile_reader.h"

#include <algorithm>

namespace plait::cpu {
namespace {

// A tile is converted in pieces of this size, with as much prefetched between them,
constexpr std::int64_t kStagedPieceBytes = 1024;
// this far ahead.
constexpr std::int64_t kStagingLeadBytes = 4096;

}  // namespace

TileReader::TileReader(const TileSchedule& copy, std::byte* memory, Prefetcher& ahead)
    : copy_(copy),
      tiling_(copy.tiling),
      ahead_(ahead),
      stage_(memory),
      rows_(stage_ + copy.stage_bytes),
      next_rows_(stage_ + copy.stage_bytes + copy.table_bytes),
      staged_rows_(stage_ + copy.stage_bytes + 2 * copy.table_bytes) {}

Tile TileReader::open(std::int64_t index) {
  tile_ = tiling_.locate(index);
  rows_to_read_ = copy_.rows_to_read(tile_);
  rows_.set(tiling_.rows_in_src, tile_.row, rows_to_read_, copy_.cell_bytes);
  ahead_ = {};
  if (tiling_.staged) {
    stage_tile();
  } else if (copy_.prefetches && index + 1 < tiling_.tiles()) {
    const Tile next = tiling_.locate(index + 1);
    ahead_ = prefetcher_for(next, next_rows_, next.column % tiling_.segment() != 0);
  }
  return tile_;
}

/// A tile that `continues` the one before it shares the line that each row starts in.
Prefetcher TileReader::prefetcher_for(const Tile& tile, RowTable& rows, bool continues) const {
  const std::int64_t count = copy_.rows_to_read(tile);
  rows.set(tiling_.rows_in_src, tile.row, count, copy_.cell_bytes);
  const std::byte* start =
      copy_.plan.data[kSrc] + rows.start() + Cursor(tiling_.columns_in_src, tile.column).offset();
  const std::int64_t bytes = tile.columns * tiling_.cell * copy_.src_width;
  if (rows.is_packed(bytes)) return {start, rows.offsets(), 1, bytes * count};
  const std::int64_t skip = continues ? std::min(bytes, kCacheLine) - 1 : 0;
  return {start + skip, rows.offsets(), count, bytes + kCacheLine - 1 - skip};
}

void TileReader::stage_tile() {
  const std::byte* const start =
      copy_.plan.data[kSrc] + rows_.start() + Cursor(tiling_.columns_in_src, tile_.column).offset();
  const std::int64_t count = tile_.columns * tiling_.cell;
  if (!copy_.stager.converts() && count * tiling_.width >= kCacheLine) {
    return copy_.kernels.gather_rows(stage_, copy_.stage_pitch, start, rows_.offsets(),
                                     rows_to_read_, count * tiling_.width);
  }
  const std::int64_t piece = kStagedPieceBytes / copy_.src_width;
  Prefetcher ahead = copy_.prefetches ? prefetcher_for(tile_, rows_, false) : Prefetcher();
  ahead.fetch(kStagingLeadBytes / kCacheLine);
  for (std::int64_t row = 0; row < rows_to_read_; ++row) {
    const std::byte* const from = start + rows_.offsets()[row];
    std::byte* const to = stage_ + row * copy_.stage_pitch;
    for (std::int64_t at = 0; at < count; at += piece) {
      const std::int64_t part = std::min(piece, count - at);
      ahead.fetch(ceil_div(part * copy_.src_width, kCacheLine) + (at == 0));
      copy_.stager.run(to + at * tiling_.width, from + at * copy_.src_width, part);
    }
  }
}

void TileReader::transpose(Cursor& source, std::int64_t done, std::int64_t columns, std::byte* dst,
                           std::int64_t dst_pitch) {
  if (tiling_.staged) {
    return copy_.transpose(dst, dst_pitch, in_stage(done, columns, copy_.stage_pitch), ahead_);
  }
  source.take(columns, [&](std::int64_t offset, std::int64_t pitch, std::int64_t length,
                           std::int64_t segments, std::int64_t before) {
    offset += rows_.start();
    const std::int64_t row_bytes = length * copy_.cell_bytes;
    const TransposeSource matrix{.data = copy_.plan.data[kSrc] + offset,
                                 .row_offsets = rows_.offsets(),
                                 .rows = rows_to_read_,
                                 .columns = length,
                                 .cell_bytes = copy_.cell_bytes,
                                 .segments = segments,
                                 .segment_pitch = pitch,
                                 .even = rows_.is_even(),
                                 .packed = rows_.is_packed(row_bytes),
                                 .aliased = tiling_.aliased};
    std::byte* const to = dst + before * dst_pitch;
    // Whole blocks read on past the last column, which is safe only where there is more source.
    const std::int64_t reach = row_bytes + kTransposeBlockBytes;
    const std::int64_t highest =
        offset + rows_.highest() + std::max<std::int64_t>((segments - 1) * pitch, 0);
    const bool safe =
        reach <= source.left() * copy_.cell_bytes || highest + reach <= copy_.readable_bytes;
    if (safe && tiling_.src_step == copy_.src_width) {
      return copy_.transpose(to, dst_pitch, matrix, ahead_);
    }
    for (std::int64_t i = 0; i < segments; ++i) {
      copy_.transpose(to + i * length * dst_pitch, dst_pitch, packed(matrix, i), ahead_);
    }
  });
}

/// Copies one segment of `matrix` to the stage, with no gaps.
TransposeSource TileReader::packed(const TransposeSource& matrix, std::int64_t segment) {
  const std::byte* const data = matrix.data + segment * matrix.segment_pitch;
  const std::int64_t row_bytes = matrix.columns * matrix.cell_bytes;
  Cursor cursor(tiling_.rows_in_src, tile_.row);
  for (std::int64_t row = 0, count = 0; row < matrix.rows; row += count) {
    count = std::min(matrix.rows - row, cursor.left());
    copy_.kernels.move[width_index(copy_.src_width)](
        {stage_ + row * row_bytes, copy_.src_width, row_bytes},
        {data + matrix.row_offsets[row], tiling_.src_step, tiling_.rows_in_src[0].stride},
        matrix.columns * tiling_.cell, count);
    cursor.advance(count);
  }
  return in_stage(0, matrix.columns, row_bytes);
}

TransposeSource TileReader::in_stage(std::int64_t first_column, std::int64_t columns,
                                     std::int64_t pitch) {
  Walk rows;
  rows.add(rows_to_read_, pitch);
  staged_rows_.set(rows, 0, rows_to_read_, copy_.cell_bytes);
  return {.data = stage_ + first_column * copy_.cell_bytes,
          .row_offsets = staged_rows_.offsets(),
          .rows = rows_to_read_,
          .columns = columns,
          .cell_bytes = copy_.cell_bytes,
          .even = true,
          .packed = pitch == columns * copy_.cell_bytes};
}

}  // namespace plait::cpu
