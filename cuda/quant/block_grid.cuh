#pragma once

// How the kernels of quantization find their way in a grid of blocks, and read its values.

#include <cstdint>

#include "core/src/quant/plan.h"
#include "cuda/device/float_pairs.cuh"
#include "cuda/device/floats.cuh"
#include "cuda/device/indexing.cuh"
#include "cuda/device/pack.cuh"
#include "cuda/device/pieces.h"

namespace plait::detail::gpu {

/// A thread takes this many neighbours in a row: one vector of 16-bit floats, and whole bytes of
/// packed codes.
inline constexpr int kGroup = 8;

/// Up to `kGroup` values of one row.
struct Group {
  std::int64_t row;
  std::int64_t column;
  int count;
};

/// Follows the blocks along a row.
struct BlockCursor {
  std::int64_t block;
  std::int64_t left;  // values, the current one included
};

/// Pass it inside a `__grid_constant__` parameter, as an `Indexer`.
class GridIndexer {
 public:
  explicit GridIndexer(const BlockGrid& grid)
      : narrow_(grid.numel <= index_limits.elements_per_launch),
        rank_(grid.rank),
        rows_(grid.numel / grid.inner().size),
        groups_per_row_(length(ceil_div(grid.inner().size, kGroup))) {
    for (int i = 0; i < rank_; ++i) {
      const BlockAxis& axis = grid.axes[rank_ - 1 - i];
      axes_[i] = {length(axis.size), length(axis.block), axis.block_stride};
    }
  }

  __host__ __device__ std::int64_t rows() const { return rows_; }
  __host__ __device__ std::int64_t row_length() const { return axes_[0].size.value; }
  __host__ __device__ std::int64_t block_length() const { return axes_[0].block.value; }
  __host__ __device__ std::int64_t groups() const { return rows_ * groups_per_row_.value; }

  /// `number` must be below `groups()`.
  __device__ Group group(std::int64_t number) const {
    const std::int64_t column = split(number, groups_per_row_) * kGroup;
    const std::int64_t left = row_length() - column;
    return {number, column, left < kGroup ? static_cast<int>(left) : kGroup};
  }

  /// Returns the column of the value at `position`, and leaves its row there.
  __device__ std::int64_t split_row(std::int64_t& position) const {
    return split(position, axes_[0].size);
  }

  __device__ BlockCursor cursor(std::int64_t row, std::int64_t column) const {
    const std::int64_t left = block_length() - split(column, axes_[0].block);
    BlockCursor cursor = {column, left};
#pragma unroll 1
    for (int d = 1; d < rank_; ++d) {
      std::int64_t index = split(row, axes_[d].size);
      split(index, axes_[d].block);
      cursor.block += index * axes_[d].block_stride;
    }
    return cursor;
  }

  /// Moves to the next value, and returns whether that starts a block.
  __device__ bool advance(BlockCursor& cursor) const {
    if (--cursor.left > 0) return false;
    cursor = {cursor.block + 1, block_length()};
    return true;
  }

 private:
  struct Length {
    std::int64_t value;
    Divisor divisor;  // only for a narrow grid
  };
  struct Axis {
    Length size;
    Length block;
    std::int64_t block_stride;
  };

  Length length(std::int64_t value) const { return {value, Divisor(narrow_ ? value : 1)}; }

  /// As `Divisor::split`, for any grid.
  __device__ std::int64_t split(std::int64_t& number, const Length& by) const {
    if (narrow_) {
      auto quotient = static_cast<std::uint32_t>(number);
      const std::uint32_t remainder = by.divisor.split(quotient);
      number = quotient;
      return remainder;
    }
    const std::int64_t remainder = number % by.value;
    number /= by.value;
    return remainder;
  }

  bool narrow_;
  int rank_;
  std::int64_t rows_;
  Length groups_per_row_;
  Axis axes_[kMaxRank] = {};  // innermost first
};

/// `kGroup` elements of `Bits` bits, the first in the low bits.
template <int Bits>
struct GroupBits {
  static constexpr int kBytes = kGroup * Bits / 8;
  static constexpr int kAccess = kBytes < kVectorBytes ? kBytes : kVectorBytes;
  static constexpr int kUnit = Bits < 8 ? 1 : Bits / 8;  // the bytes that are sure to be aligned

  Pack<kUnit, kBytes / kUnit> pack;

  /// The first `count`; whole units of the rest are 0.
  __device__ static GroupBits load(const std::byte* address, int count) {
    GroupBits bits;
    if (count == kGroup && misalignment(address, kAccess) == 0) {
#pragma unroll
      for (int i = 0; i < kBytes / kAccess; ++i) {
        bits.pack.template set<kAccess>(i,
                                        __ldg(reinterpret_cast<const Word<kAccess>*>(address) + i));
      }
    } else {
#pragma unroll
      for (int i = 0; i < kBytes / kUnit; ++i) {
        if (i * kUnit * 8 < count * Bits)
          bits.pack.set(i, load_as<Word<kUnit>>(address + i * kUnit));
      }
    }
    return bits;
  }

  __device__ void store(std::byte* address, int count) const {
    if (count == kGroup && misalignment(address, kAccess) == 0) {
#pragma unroll
      for (int i = 0; i < kBytes / kAccess; ++i) {
        store_as(address + i * kAccess, pack.template get<kAccess>(i));
      }
    } else {
#pragma unroll
      for (int i = 0; i < kBytes / kUnit; ++i) {
        if (i * kUnit * 8 < count * Bits) store_as(address + i * kUnit, pack.get(i));
      }
    }
  }
};

struct GroupFloats {
  float values[kGroup];

  /// `T` is any float of up to 32 bits.
  template <class T>
  __device__ static GroupFloats decode(const GroupBits<8 * sizeof(T)>& bits) {
    GroupFloats floats;
#pragma unroll
    for (int i = 0; i < kGroup / 2; ++i) {
      const float2 pair = decode_pair<T>(bits.pack.template get<2 * sizeof(T)>(i));
      floats.values[2 * i] = pair.x;
      floats.values[2 * i + 1] = pair.y;
    }
    return floats;
  }

  template <class T>
  __device__ GroupBits<8 * sizeof(T)> encode() const {
    GroupBits<8 * sizeof(T)> bits;
#pragma unroll
    for (int i = 0; i < kGroup / 2; ++i) {
      bits.pack.template set<2 * sizeof(T)>(i, encode_pair<T>({values[2 * i], values[2 * i + 1]}));
    }
    return bits;
  }

  // All threads take the same branch on `dtype`, so one kernel serves the three at little cost.

  __device__ static GroupFloats load(ScalarType dtype, const std::byte* first,
                                     std::int64_t position, int count) {
    return with_float(dtype, [&]<class T>(T) {
      return decode<T>(GroupBits<8 * sizeof(T)>::load(first + position * sizeof(T), count));
    });
  }

  __device__ void store(ScalarType dtype, std::byte* first, std::int64_t position,
                        int count) const {
    with_float(dtype, [&]<class T>(T) { encode<T>().store(first + position * sizeof(T), count); });
  }
};

}  // namespace plait::detail::gpu
