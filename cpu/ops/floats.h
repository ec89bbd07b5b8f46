#pragma once

// Between operands of any real dtype and strides, and the adjacent floats that the kernels work on.
// The copy engine does the moving, so what is fast for a copy is fast here. These need the default
// floating-point environment.

#include <cstdint>

#include "core/src/backend/rows.h"
#include "cpu/runtime/cursor.h"

namespace plait::cpu {

using detail::Matrix;
using detail::Row;

/// Some elements of one operand, in the order of `walk`, which has an axis or more.
struct Region {
  std::byte* data = nullptr;
  ScalarType dtype = kFloat32;
  Walk walk;

  /// How many floats in a row can be used where they lie.
  std::int64_t adjacent_floats() const {
    return dtype == kFloat32 && walk[0].stride == sizeof(float) ? walk[0].size : 0;
  }
};

/// The room that lets a region be moved in tiles. `tiles` below is that much, or null.
inline constexpr std::int64_t kTileFloats = 48 << 10;

void read_floats(float* out, const Region& region, float* tiles);
void write_floats(const Region& region, const float* values, float* tiles);

inline bool is_dense(const Row& row) { return row.step == element_size(row.dtype); }
inline bool is_floats(const Row& row) { return row.dtype == kFloat32 && is_dense(row); }

inline Row float_row(float* data) {
  return {reinterpret_cast<std::byte*>(data), kFloat32, sizeof(float)};
}

void read_floats(float* out, const Row& row, std::int64_t count);
/// Does nothing if `values` is the row itself.
void write_floats(const Row& row, const float* values, std::int64_t count);

/// Where to compute the values of `row`: in place if it can be, or else in `buffer`.
inline float* place_for(const Row& row, float* buffer) {
  return is_floats(row) ? reinterpret_cast<float*>(row.data) : buffer;
}

/// The values of `row`: in place if they can be, or else in `buffer`.
inline const float* floats_of(const Row& row, std::int64_t count, float* buffer) {
  if (!is_floats(row)) read_floats(buffer, row, count);
  return place_for(row, buffer);
}

}  // namespace plait::cpu
