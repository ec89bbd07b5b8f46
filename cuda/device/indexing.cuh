#pragma once

// From a thread's number to its addresses, with no division instruction.

#include <bit>
#include <cstdint>

#include "core/src/copy/plan.h"

namespace plait::detail::gpu {

/// Divides numbers below 2^31 by a multiplication and a shift (Granlund and Montgomery, 1994).
class Divisor {
 public:
  Divisor() = default;
  explicit Divisor(std::int64_t divisor)
      : divisor_(static_cast<std::uint32_t>(divisor)),
        shift_(static_cast<std::uint32_t>(std::bit_width(divisor_ - 1))),
        multiplier_(static_cast<std::uint32_t>(
            (((std::uint64_t{1} << shift_) - divisor_) << 32) / divisor_ + 1)) {}

  /// Returns the remainder, and leaves the quotient in `number`.
  __device__ std::uint32_t split(std::uint32_t& number) const {
    const std::uint32_t quotient = (__umulhi(number, multiplier_) + number) >> shift_;
    const std::uint32_t remainder = number - quotient * divisor_;
    number = quotient;
    return remainder;
  }

 private:
  std::uint32_t divisor_ = 1;
  std::uint32_t shift_ = 0;
  std::uint32_t multiplier_ = 1;
};

/// In bytes.
template <class Offset>
struct Offsets {
  Offset dst = 0;
  Offset src = 0;
};

/// Numbers the positions along some axes of a plan, and finds where each lies. Pass it inside a
/// `__grid_constant__` parameter, or each thread may get a copy in local memory.
template <class Offset = std::int64_t>
class Indexer {
 public:
  Indexer(std::int64_t dst_width, std::int64_t src_width)
      : dst_width_(static_cast<int>(dst_width)), src_width_(static_cast<int>(src_width)) {}

  /// Adds an axis that varies more slowly than those added so far.
  void add(const PlanAxis& axis) {
    axes_[rank_++] = {Divisor(axis.size), static_cast<Offset>(axis.dst_stride * dst_width_),
                      static_cast<Offset>(axis.src_stride * src_width_)};
    count_ *= static_cast<std::uint32_t>(axis.size);
  }

  /// Adds `axes[count - 1]` down to `axes[0]`.
  void add_all(const PlanAxis* axes, int count) {
    while (count > 0) add(axes[--count]);
  }

  __host__ __device__ std::uint32_t count() const { return count_; }

  /// `position` must be below `count()`.
  __device__ Offsets<Offset> operator()(std::uint32_t position) const {
    Offsets<Offset> offsets;
#pragma unroll 1
    for (int d = 0; d < rank_; ++d) {
      const auto index = static_cast<Offset>(axes_[d].size.split(position));
      offsets.dst += index * axes_[d].dst_stride;
      offsets.src += index * axes_[d].src_stride;
    }
    return offsets;
  }

 private:
  struct Axis {
    Divisor size;
    Offset dst_stride;
    Offset src_stride;
  };

  int dst_width_;
  int src_width_;
  int rank_ = 0;
  std::uint32_t count_ = 1;
  Axis axes_[kMaxRank] = {};
};

/// The `pass`-th item of this thread, in a kernel whose blocks each take `Threads * ItemsPerThread`
/// items. In each pass, neighbouring threads get neighbouring items.
template <int Threads, int ItemsPerThread>
__device__ std::uint32_t thread_item(int pass) {
  return (blockIdx.x * ItemsPerThread + static_cast<std::uint32_t>(pass)) * Threads + threadIdx.x;
}

}  // namespace plait::detail::gpu
