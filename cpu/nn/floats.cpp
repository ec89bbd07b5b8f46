#include "cpu/nn/floats.h"

#include <plait/element_types.h>

#include <algorithm>
#include <cstring>

#include "cpu/copy/kernels.h"

namespace plait::cpu {
namespace {

// About 2 us. A model's operations follow each other so closely that the pool's threads are still
// spinning, and then a job costs 1 us to share.
constexpr double kWorkPerThread = 16 << 10;

constexpr std::int64_t kLineFloats = kCacheLine / sizeof(float);
constexpr std::int64_t kPanelPitch = kPanelRows * sizeof(float);

template <class T>
void gather(float* out, const Row& row, std::int64_t count) {
  if (row.step == 0)
    return void(std::fill_n(out, count, float{*reinterpret_cast<const T*>(row.data)}));
  for (std::int64_t i = 0; i < count; ++i) out[i] = *reinterpret_cast<const T*>(row.from(i).data);
}

template <class T>
void scatter(const Row& row, const float* values, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) *reinterpret_cast<T*>(row.from(i).data) = values[i];
}

std::byte* bytes_of(float* floats) { return reinterpret_cast<std::byte*>(floats); }
const std::byte* bytes_of(const float* floats) {
  return reinterpret_cast<const std::byte*>(floats);
}

/// Transposes `kPanelRows` rows of `columns` floats, a multiple of `kPanelRows`. Pitches count
/// floats.
void turn(float* dst, std::int64_t dst_pitch, const float* src, std::int64_t src_pitch,
          std::int64_t columns) {
  constexpr std::int64_t kWidth = sizeof(float);
  std::int64_t offsets[kPanelRows];
  for (std::int64_t i = 0; i < kPanelRows; ++i) offsets[i] = i * src_pitch * kWidth;
  Prefetcher nothing;
  transpose_kernel(kWidth)(bytes_of(dst), dst_pitch * kWidth,
                           {.data = bytes_of(src),
                            .row_offsets = offsets,
                            .rows = kPanelRows,
                            .columns = columns,
                            .cell_bytes = kWidth},
                           nothing);
}

}  // namespace

void read_floats(float* out, const Row& row, std::int64_t count) {
  if (count == 0) return;
  if (is_floats(row)) return void(std::memcpy(out, row.data, count * sizeof(float)));
  if (is_dense(row)) return cast_kernel(row.dtype, kFloat32)(bytes_of(out), row.data, count);
  if (row.dtype == kFloat32) return gather<float>(out, row, count);
  if (row.dtype == kFloat16) return gather<Half>(out, row, count);
  gather<BFloat16>(out, row, count);
}

void write_floats(const Row& row, const float* values, std::int64_t count) {
  if (row.data == bytes_of(values)) return;
  if (is_floats(row)) return void(std::memcpy(row.data, values, count * sizeof(float)));
  if (is_dense(row)) return cast_kernel(kFloat32, row.dtype)(row.data, bytes_of(values), count);
  if (row.dtype == kFloat32) return scatter<float>(row, values, count);
  if (row.dtype == kFloat16) return scatter<Half>(row, values, count);
  scatter<BFloat16>(row, values, count);
}

void pack_panel(float* panel, const Row* rows, std::int64_t count, std::int64_t length) {
  // A transpose works in whole blocks, so it goes between buffers of its own.
  constexpr std::int64_t kColumns = 128;
  constexpr std::int64_t kFloats = kPanelRows * kColumns;
  alignas(kCacheLine) float staged[kFloats] = {};
  alignas(kCacheLine) float turned[kFloats];
  for (std::int64_t first = 0; first < length; first += kColumns) {
    const std::int64_t columns = std::min(kColumns, length - first);
    for (std::int64_t i = 0; i < count; ++i) {
      read_floats(staged + i * kColumns, rows[i].from(first), columns);
    }
    turn(turned, kPanelRows, staged, kColumns, round_up(columns, kPanelRows));
    std::memcpy(panel + first * kPanelRows, turned, columns * kPanelPitch);
  }
}

void unpack_panel(float* rows, std::int64_t pitch, const float* panel, std::int64_t length) {
  for (std::int64_t first = 0; first < length; first += kPanelRows) {
    turn(rows + first, pitch, panel + first * kPanelRows, kPanelRows, kPanelRows);
  }
}

Workers::Workers(const Context& context, double work, std::int64_t pieces, std::int64_t floats_each,
                 std::int64_t floats_shared)
    : threads_(context, std::min(pieces, static_cast<std::int64_t>(std::min<double>(
                                             work / kWorkPerThread, Parallel::kMaxSize)))),
      each_(round_up(floats_each, kLineFloats)),
      scratch_((each_ * threads_.size() + floats_shared) * std::int64_t{sizeof(float)} +
               kTransposeSpill) {}

}  // namespace plait::cpu
