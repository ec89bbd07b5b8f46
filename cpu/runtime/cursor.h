#pragma once

#include <algorithm>
#include <cstdint>

#include "core/src/backend/loop_plan.h"

namespace plait::cpu {

/// One operand's axes, innermost first, with strides in bytes.
class Walk {
 public:
  struct Axis {
    std::int64_t size;
    std::int64_t stride;
  };

  /// The other axes stay unset: clearing them shows in a small copy.
  Walk() { axes_[0] = {1, {0}}; }

  void clear() {
    rank_ = 0;
    count_ = 1;
  }

  /// Adds an axis outside the others, merging it with the last where they are evenly spaced. One of
  /// size 1 stays only while it is alone.
  void add(std::int64_t size, std::int64_t stride) {
    if (size == 1 && rank_ > 0) return;
    if (count_ == 1) rank_ = 0;
    detail::LoopAxis<1> axis = {size, {stride}};
    if (rank_ > 0 && merge_axes(axis, axes_[rank_ - 1])) --rank_;
    axes_[rank_++] = axis;
    count_ *= size;
  }

  int rank() const { return rank_; }
  std::int64_t count() const { return count_; }
  Axis operator[](int i) const { return {axes_[i].size, axes_[i].strides[0]}; }

  friend bool operator==(const Walk& a, const Walk& b) {
    return std::equal(a.axes_, a.axes_ + a.rank_, b.axes_, b.axes_ + b.rank_, [](auto x, auto y) {
      return x.size == y.size && x.strides[0] == y.strides[0];
    });
  }

 private:
  detail::LoopAxis<1> axes_[kMaxRank];
  int rank_ = 0;
  std::int64_t count_ = 1;
};

/// A place in a Walk of rank 1 or more, which moves without dividing.
class Cursor {
 public:
  Cursor(const Walk& walk, std::int64_t position) : walk_(walk) {
    for (int i = 0; i < walk.rank(); ++i) {
      index_[i] = position < walk[i].size ? position : position % walk[i].size;
      position = position < walk[i].size ? 0 : position / walk[i].size;
      offset_ += index_[i] * walk[i].stride;
    }
  }

  std::int64_t offset() const { return offset_; }

  /// How many more steps `axis` has, this one included.
  std::int64_t left(int axis = 0) const { return walk_[axis].size - index_[axis]; }

  /// Takes up to `left(axis)` steps along `axis`, carrying into the outer ones.
  void advance(std::int64_t steps, int axis = 0) {
    for (; axis < walk_.rank(); ++axis, steps = 1) {
      if (steps < left(axis)) {
        index_[axis] += steps;
        offset_ += steps * walk_[axis].stride;
        return;
      }
      offset_ -= index_[axis] * walk_[axis].stride;
      index_[axis] = 0;
    }
  }

  /// Passes the next `count` elements in as few rectangles as it can, calling
  /// `visit(offset, pitch, length, rows, elements_before)` for each.
  template <class Visit>
  void take(std::int64_t count, const Visit& visit) {
    const std::int64_t length = walk_[0].size;
    for (std::int64_t done = 0; done < count;) {
      if (index_[0] == 0 && walk_.rank() > 1 && count - done >= 2 * length) {
        const std::int64_t rows = std::min((count - done) / length, left(1));
        visit(offset_, walk_[1].stride, length, rows, done);
        advance(rows, 1);
        done += rows * length;
      } else {
        const std::int64_t part = std::min(count - done, left());
        visit(offset_, 0, part, 1, done);
        advance(part);
        done += part;
      }
    }
  }

 private:
  const Walk& walk_;
  std::int64_t index_[kMaxRank];
  std::int64_t offset_ = 0;
};

}  // namespace plait::cpu
