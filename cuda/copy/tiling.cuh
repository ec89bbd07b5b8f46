#pragma once

// A transpose seen as a batch of matrices, each cut into tiles. The source is dense along x and the
// destination along y.

#include <cstddef>
#include <cstdint>

#include "core/src/copy/plan.h"
#include "cuda/device/indexing.cuh"
#include "cuda/device/launch.cuh"

namespace plait::detail::gpu {

/// One side of the matrix: an axis that is dense in one tensor, and perhaps a second that continues
/// it there. Two let a permutation of many short axes fill its tiles.
struct MatrixSide {
  std::uint32_t size;
  Divisor first_axis;
  std::int64_t first_stride;  // in bytes, in the other tensor
  std::int64_t second_stride;

  __device__ std::int64_t offset(std::uint32_t index) const {
    const std::uint32_t first = first_axis.split(index);
    return first * first_stride + index * second_stride;
  }
};

struct Tile {
  std::byte* dst;  // of the matrix
  const std::byte* src;
  std::uint32_t x;  // of the tile's first element
  std::uint32_t y;
};

class Tiling {
 public:
  /// The plan is a transpose or an interleave.
  Tiling(const CopyPlan& plan, int tile_x, int tile_y)
      : dst_(plan.data[kDst]), src_(plan.data[kSrc]), batch_(plan) {
    const std::int64_t dst_width = element_size(plan.dtypes[kDst]);
    const std::int64_t src_width = element_size(plan.dtypes[kSrc]);
    const CopyAxis& along_x = plan.axes[plan.src_axis()];
    const CopyAxis& along_y = plan.inner();
    CopyAxis more_x = {1, {0, 0}};
    CopyAxis more_y = {1, {0, 0}};
    dst_alignment_ = along_x.strides[kDst];
    src_alignment_ = along_y.strides[kSrc];
    for (int d = plan.rank - 2; d >= 0; --d) {
      const CopyAxis& axis = plan.axes[d];
      if (d == plan.src_axis()) continue;
      const bool continues_x =
          more_x.size == 1 && is_short(along_x) && axis.strides[kSrc] == along_x.size;
      const bool continues_y =
          more_y.size == 1 && is_short(along_y) && axis.strides[kDst] == along_y.size;
      if (continues_y && (!continues_x || along_y.size <= along_x.size)) {
        more_y = axis;
      } else if (continues_x) {
        more_x = axis;
      } else {
        batch_.add(axis);
        dst_alignment_ |= axis.strides[kDst];
        src_alignment_ |= axis.strides[kSrc];
      }
    }
    x = {static_cast<std::uint32_t>(along_x.size * more_x.size), Divisor(along_x.size),
         along_x.strides[kDst] * dst_width, more_x.strides[kDst] * dst_width};
    y = {static_cast<std::uint32_t>(along_y.size * more_y.size), Divisor(along_y.size),
         along_y.strides[kSrc] * src_width, more_y.strides[kSrc] * src_width};
    dst_alignment_ =
        (dst_alignment_ | more_x.strides[kDst] | y.size) * dst_width | address_bits(dst_);
    src_alignment_ =
        (src_alignment_ | more_y.strides[kSrc] | x.size) * src_width | address_bits(src_);
    tiles_x_ = Divisor(ceil_div(x.size, tile_x));
    tiles_y_ = Divisor(ceil_div(y.size, tile_y));
    tiles_ = ceil_div(x.size, tile_x) * ceil_div(y.size, tile_y) * batch_.count();
  }

  MatrixSide x;  // its offsets are in the destination
  MatrixSide y;  // and these in the source

  std::uint32_t tiles() const { return tiles_; }

  /// With thinner matrices most of a tile is idle, and the untiled kernels waste little.
  bool is_worth_tiling() const { return x.size >= 4 && y.size >= 16; }

  /// Whether every dense line of both tensors starts and ends at a multiple of `bytes`.
  bool is_aligned(int bytes) const {
    return ((dst_alignment_ | src_alignment_) & (bytes - 1)) == 0;
  }

  /// Consecutive blocks are neighbours in the destination, so that their stores merge.
  template <int TileX, int TileY>
  __device__ Tile tile_of_block() const {
    std::uint32_t number = blockIdx.x;
    const std::uint32_t tile_y = tiles_y_.split(number);
    const std::uint32_t tile_x = tiles_x_.split(number);
    const Offsets<std::int64_t> matrix = batch_(number);
    return {dst_ + matrix[kDst], src_ + matrix[kSrc], tile_x * TileX, tile_y * TileY};
  }

 private:
  // Along a longer axis, the one partial tile is a small share.
  static bool is_short(const CopyAxis& axis) { return axis.size < 256; }
  static std::int64_t address_bits(const void* address) {
    return reinterpret_cast<std::intptr_t>(address);
  }

  std::byte* dst_;
  const std::byte* src_;
  Indexer<> batch_;
  Divisor tiles_x_;
  Divisor tiles_y_;
  std::uint32_t tiles_;
  // All that must be aligned, or-ed together.
  std::int64_t dst_alignment_;
  std::int64_t src_alignment_;
};

}  // namespace plait::detail::gpu
