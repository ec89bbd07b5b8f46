#pragma once

#include <algorithm>
#include <cstdint>

#include "core/src/backend/loop_plan.h"
#include "core/src/base/rounding.h"
#include "cpu/ops/regions.h"

namespace plait::cpu {

/// Cuts loops into boxes that fit a cache, shaped so that each operand has long runs in them.
template <int N>
class Blocks {
 public:
  /// A block has at most `most` elements.
  Blocks(const detail::LoopPlan<N>& loop, std::int64_t most) : loop_(loop) {
    std::fill_n(extents_, loop.rank, 1);
    for (int operand = 0; operand < N; ++operand) {
      if (loop.is_crosswise(operand)) follow(operand, most / kLeastRun);
    }
    for (int d = loop.rank - 1; d >= 0 && widen(d, most); --d) {
    }
    for (int d = 0; d < loop.rank; ++d) {
      counts_[d] = ceil_div(loop.axes[d].size, extents_[d]);
      count_ *= counts_[d];
    }
  }

  std::int64_t count() const { return count_; }
  /// The elements of the largest block.
  std::int64_t capacity() const { return capacity_; }

  /// Sets each operand's part of a block, and returns how many elements that has.
  std::int64_t locate(std::int64_t index, Region (&regions)[N]) const {
    for (int i = 0; i < N; ++i) {
      regions[i].data = loop_.data[i];
      regions[i].dtype = loop_.dtypes[i];
      regions[i].walk.clear();
    }
    for (int d = loop_.rank - 1; d >= 0; --d) {
      const std::int64_t first = counts_[d] == 1 ? 0 : index % counts_[d] * extents_[d];
      if (counts_[d] > 1) index /= counts_[d];
      const std::int64_t extent = std::min(extents_[d], loop_.axes[d].size - first);
      for (int i = 0; i < N; ++i) {
        const std::int64_t stride = loop_.axes[d].strides[i] * element_size(loop_.dtypes[i]);
        if (regions[i].data != nullptr) regions[i].data += first * stride;
        regions[i].walk.add(extent, stride);
      }
    }
    return regions[0].walk.count();
  }

 private:
  // Elements. Shorter runs leave a transpose's vectors part empty, and waste cache lines.
  static constexpr std::int64_t kLeastRun = 16;
  static constexpr std::int64_t kCrosswiseRun = 128;

  /// Takes as much of an axis as keeps the block within `most`; returns whether that is all of it.
  bool widen(int d, std::int64_t most) {
    const std::int64_t others = capacity_ / extents_[d];
    const std::int64_t room = most / others;
    const std::int64_t whole_runs = room > kLeastRun ? room / kLeastRun * kLeastRun : room;
    const std::int64_t size = loop_.axes[d].size;
    extents_[d] = std::max(extents_[d], size <= room ? size : whole_runs);
    capacity_ = others * extents_[d];
    return extents_[d] == size;
  }

  /// Takes the axes that lie innermost in `operand`.
  void follow(int operand, std::int64_t most) {
    most = std::min(most, capacity_ * kCrosswiseRun);
    for (int d = loop_.densest_axis(operand, loop_.rank); d < loop_.rank && widen(d, most);) {
      const auto& taken = loop_.axes[d];
      const std::uint64_t end = detail::magnitude(taken.strides[operand]) * taken.size;
      for (d = 0; d < loop_.rank && detail::magnitude(loop_.axes[d].strides[operand]) != end;) ++d;
    }
  }

  const detail::LoopPlan<N>& loop_;
  std::int64_t extents_[kMaxRank];
  std::int64_t counts_[kMaxRank];
  std::int64_t capacity_ = 1;
  std::int64_t count_ = 1;
};

}  // namespace plait::cpu
