#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/copy/row_table.h"
#include "cpu/copy/tile_schedule.h"
#include "cpu/runtime/cursor.h"

namespace plait::cpu {

/// The source's side of one thread's tiled copy: it transposes a tile, a strip at a time.
class TileReader {
 public:
  /// `memory` has room for the schedule's stage and three tables.
  TileReader(const TileSchedule& copy, std::byte* memory, Prefetcher& ahead);

  /// Starts on tile number `index`, and sets `ahead` to fetch the next.
  Tile open(std::int64_t index);

  /// Transposes `columns` of the open tile, which start `done` after its first, at `source`.
  void transpose(Cursor& source, std::int64_t done, std::int64_t columns, std::byte* dst,
                 std::int64_t dst_pitch);

 private:
  Prefetcher prefetcher_for(const Tile& tile, RowTable& rows, bool continues) const;
  void stage_tile();
  TransposeSource packed(const TransposeSource& matrix, std::int64_t segment);
  TransposeSource in_stage(std::int64_t first_column, std::int64_t columns, std::int64_t pitch);

  const TileSchedule& copy_;
  const Tiling& tiling_;
  Prefetcher& ahead_;
  std::byte* stage_;
  RowTable rows_;
  RowTable next_rows_;
  RowTable staged_rows_;
  Tile tile_ = {};
  std::int64_t rows_to_read_ = 0;
};

}  // namespace plait::cpu
