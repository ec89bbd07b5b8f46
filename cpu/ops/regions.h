#pragma once

// Between operands of any dtype and strides, and the adjacent elements that the kernels work on.
// The copy engine does the moving, so what is fast for a copy is fast here. These need the default
// floating-point environment.

#include <cstdint>
#include <span>

#include "core/src/backend/rows.h"
#include "cpu/runtime/cursor.h"

namespace plait::cpu {

/// Some elements of one operand, in the order of `walk`, which has an axis or more.
struct Region {
  std::byte* data = nullptr;
  ScalarType dtype = kFloat32;
  Walk walk;

  /// How many elements in a row are adjacent.
  std::int64_t adjacent() const { return walk[0].stride == element_size(dtype) ? walk[0].size : 0; }
};

/// The room that lets a region be moved in tiles. `tiles` below is that much, or null.
inline constexpr std::int64_t kTileBytes = 192 << 10;

void read_region(void* values, ScalarType type, const Region& region, std::byte* tiles);
void write_region(const Region& region, const void* values, ScalarType type, std::byte* tiles);

struct Elements {
  const void* data;
  ScalarType dtype;
};

/// Each axis has its size, and its strides in bytes in `to` and in `from`.
void copy_box(Elements to, Elements from, std::span<const detail::LoopAxis<2>> axes,
              std::byte* tiles);

void copy_matrix(const detail::Matrix& to, const detail::Matrix& from, std::int64_t rows,
                 std::int64_t columns);

}  // namespace plait::cpu
