#pragma once

#include <cstddef>
#include <cstdint>

#include "core/src/base/rounding.h"
#include "cpu/copy/tile_schedule.h"

namespace plait::cpu {

/// Where a strip's runs ended, with their partial lines still to be written.
struct Carried {
  std::byte* end = nullptr;
  std::int64_t runs = 0;
};

/// One thread's memory for a tiled copy. With no `memory`, this only counts the bytes.
struct Workspace {
  Workspace(const TileSchedule& copy, std::byte* memory) : memory_(memory) {
    const MatrixShape& shape = copy.matrices.shape;
    const std::int64_t matrices = copy.cells_of(copy.strip) / (shape.rows * shape.columns);
    row_offsets = take<std::int64_t>(shape.rows);
    column_offsets = take<std::int64_t>(shape.columns);
    for (std::int64_t*& offsets : matrix_offsets) offsets = take<std::int64_t>(matrices);
    spare_lines = Prefetcher::kMaxLines;
    if (copy.turn != nullptr) spare_lines = shape.columns * Turnstile::kRunBytes / kCacheLine;
    lines = take<std::int64_t>(copy.fetched.places.count() * copy.lines_per_run + spare_lines);
    stage = take<std::byte>(copy.stage_bytes);
    if (copy.output == TileSchedule::Output::Direct) return;

    const std::int64_t runs = copy.runs.count();
    run_offsets = take<std::int64_t>(runs);
    carried = take<Carried>(copy.carries);
    carry = take<std::byte>(copy.carries * runs * copy.carry_bytes);
    if (copy.turn != nullptr) turnstile = take<std::byte>(runs * Turnstile::kPitch);
    take<std::byte>(copy.carry_bytes);  // for what the first run joins
    transposed = take<std::byte>(runs * copy.run_pitch);
  }

  std::int64_t bytes = 0;

  std::int64_t* row_offsets;
  std::int64_t* column_offsets;
  std::int64_t* matrix_offsets[2];
  std::int64_t* lines;  // of a tile, and then `spare_lines` for those who prefetch past its end
  std::int64_t spare_lines;
  std::byte* stage;

  std::int64_t* run_offsets = nullptr;
  Carried* carried = nullptr;
  std::byte* carry = nullptr;  // for each of those, the last `carry_bytes` of each run
  std::byte* turnstile = nullptr;
  std::byte* transposed = nullptr;

 private:
  template <class T>
  T* take(std::int64_t count) {
    const std::int64_t start = bytes;
    bytes += round_up(count * std::int64_t{sizeof(T)}, kCacheLine);
    return memory_ != nullptr ? reinterpret_cast<T*>(memory_ + start) : nullptr;
  }

  std::byte* memory_;
};

}  // namespace plait::cpu
