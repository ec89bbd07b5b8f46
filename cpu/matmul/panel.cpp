#include <algorithm>
#include <cstring>

#include "core/src/base/rounding.h"
#include "cpu/copy/transposition.h"
#include "cpu/matmul/kernels.h"
#include "cpu/ops/floats.h"

namespace plait::cpu {
namespace {

std::byte* bytes_of(float* floats) { return reinterpret_cast<std::byte*>(floats); }
const std::byte* bytes_of(const float* floats) {
  return reinterpret_cast<const std::byte*>(floats);
}

// A transpose works in whole blocks, so it goes between buffers of its own, this wide.
constexpr std::int64_t kColumns = 128;

/// Transposes `kPanelRows` rows of `columns` floats, a multiple of `kPanelRows`. Pitches count
/// floats.
void transpose(float* dst, std::int64_t dst_pitch, const float* src, std::int64_t src_pitch,
               std::int64_t columns) {
  constexpr std::int64_t kWidth = sizeof(float);
  Transposition matrix{{.cell_bytes = kWidth,
                        .rows = kPanelRows,
                        .columns = columns,
                        .even_rows = true,
                        .even_columns = true}};
  matrix.dst = bytes_of(dst);
  matrix.src = bytes_of(src);
  matrix.row_pitch = src_pitch * kWidth;
  matrix.column_pitch = dst_pitch * kWidth;
  std::int64_t row_offsets[kPanelRows];
  std::int64_t column_offsets[kColumns];
  for (std::int64_t i = 0; i < kPanelRows; ++i) row_offsets[i] = i * matrix.row_pitch;
  for (std::int64_t i = 0; i < columns; ++i) column_offsets[i] = i * matrix.column_pitch;
  matrix.row_offsets = row_offsets;
  matrix.column_offsets = column_offsets;
  Prefetcher nothing;
  transpose_kernel(kWidth)(matrix, nothing);
}

}  // namespace

void pack_panel(float* panel, const Row* rows, std::int64_t count, std::int64_t length) {
  constexpr std::int64_t kFloats = kPanelRows * kColumns;
  alignas(kCacheLine) float staged[kFloats] = {};
  alignas(kCacheLine) float transposed[kFloats];
  for (std::int64_t first = 0; first < length; first += kColumns) {
    const std::int64_t columns = std::min(kColumns, length - first);
    for (std::int64_t i = 0; i < count; ++i) {
      read_floats(staged + i * kColumns, rows[i].from(first), columns);
    }
    transpose(transposed, kPanelRows, staged, kColumns, round_up(columns, kPanelRows));
    std::memcpy(panel + first * kPanelRows, transposed, columns * kPanelRows * sizeof(float));
  }
}

void unpack_panel(float* rows, std::int64_t pitch, const float* panel, std::int64_t length) {
  for (std::int64_t first = 0; first < length; first += kPanelRows) {
    transpose(rows + first, pitch, panel + first * kPanelRows, kPanelRows, kPanelRows);
  }
}

}  // namespace plait::cpu
