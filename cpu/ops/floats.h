#pragma once

// Between rows of any real dtype and stride, and the adjacent floats that the kernels of
// `plait::nn` work on. These need the default floating-point environment.

#include <cstdint>

#include "core/src/backend/rows.h"

namespace plait::cpu {

using detail::Matrix;
using detail::Row;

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
