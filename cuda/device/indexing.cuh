#pragma once

// From a thread's number to its addresses, with no division instruction.

#include <bit>
#include <cstdint>

#include "core/src/backend/loop_plan.h"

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

/// Where each operand's element lies, in bytes.
template <class Offset, int N = 2>
struct Offsets {
  Offset of[N] = {};

  __device__ Offset operator[](int operand) const { return of[operand]; }
};

/// Numbers the positions along some axes of a plan, and finds where each lies. Pass it inside a
/// `__grid_constant__` parameter, or each thread may get a copy in local memory.
///
/// It also takes plans of fewer than N operands; the others stay at offset 0.
template <class Offset = std::int64_t, int N = 2>
class Indexer {
 public:
  /// It has no axes yet.
  template <int M>
  explicit Indexer(const LoopPlan<M>& plan) {
    for (int i = 0; i < M; ++i) widths_[i] = static_cast<int>(element_size(plan.dtypes[i]));
  }

  /// Adds an axis that varies more slowly than those added so far.
  template <int M>
  void add(const LoopAxis<M>& axis) {
    Axis& added = axes_[rank_++];
    added.size = Divisor(axis.size);
    for (int i = 0; i < M; ++i)
      added.strides[i] = static_cast<Offset>(axis.strides[i] * widths_[i]);
    count_ *= static_cast<std::uint32_t>(axis.size);
  }

  /// Adds `axes[count - 1]` down to `axes[0]`.
  template <int M>
  void add_all(const LoopAxis<M>* axes, int count) {
    while (count > 0) add(axes[--count]);
  }

  __host__ __device__ std::uint32_t count() const { return count_; }

  /// `position` must be below `count()`.
  __device__ Offsets<Offset, N> operator()(std::uint32_t position) const {
    Offsets<Offset, N> offsets;
#pragma unroll 1
    for (int d = 0; d < rank_; ++d) {
      const auto index = static_cast<Offset>(axes_[d].size.split(position));
#pragma unroll
      for (int i = 0; i < N; ++i) offsets.of[i] += index * axes_[d].strides[i];
    }
    return offsets;
  }

 private:
  struct Axis {
    Divisor size;
    Offset strides[N];
  };

  int widths_[N] = {};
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
