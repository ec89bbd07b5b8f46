#pragma once

// The loops that visit several tensors together, in their simplest form. Every operation is planned
// with this, and a CUDA kernel can take one as it is.

#include <plait/tensor.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/src/tensor/extents.h"
#include "core/src/tensor/tensor_access.h"

namespace plait::detail {

template <int N>
struct LoopAxis {
  std::int64_t size;
  std::int64_t strides[N];
};

/// Makes `outer` stand for both axes, if every operand is evenly spaced along the two.
template <int N>
bool merge_axes(LoopAxis<N>& outer, const LoopAxis<N>& inner) {
  for (int i = 0; i < N; ++i) {
    std::int64_t end = 0;
    if (__builtin_mul_overflow(inner.strides[i], inner.size, &end) || end != outer.strides[i]) {
      return false;
    }
  }
  outer.size *= inner.size;
  for (int i = 0; i < N; ++i) outer.strides[i] = inner.strides[i];
  return true;
}

/// How the innermost loops go through an operand. Except in `General`, the first operand has stride
/// 1 along the last axis.
enum class AccessPattern {
  Flat,        // there is one axis, with stride 1
  Rows,        // the last axis has stride 1
  Broadcast,   // the last axis has stride 0
  Transpose,   // another axis, the densest, has stride 1
  Interleave,  // a transpose to or from densely packed groups of at most kMaxChannels
  General,     // anything else
};

inline constexpr std::int64_t kMaxChannels = 4;

struct LoopOptions {
  /// The operand whose memory the loops go through in order.
  int lead = 0;
  /// An axis that gets no loop, as the kernel goes along it itself.
  std::size_t skipped_axis = kMaxRank;
};

/// The axes run from the lead operand's largest stride to its smallest, and none of those is
/// negative. No axis has size 1, unless it is the only one, and no two neighbours could be merged.
/// Strides count elements. There is at least one axis, unless `numel` is 0.
template <int N, int kMaxAxes = kMaxRank>
struct LoopPlan {
  int rank = 0;
  std::int64_t numel = 1;
  std::byte* data[N] = {};
  ScalarType dtypes[N] = {};
  LoopAxis<N> axes[kMaxAxes];  // those past `rank` stay unset: clearing them shows in a small copy

  /// For `insert` and then `finish`.
  LoopPlan() {}  // NOLINT(modernize-use-equals-default): that one would let `{}` clear the axes

  /// The tensors broadcast to `sizes`. One that is undefined has null data and no strides.
  [[gnu::always_inline]] LoopPlan(const Dims& sizes, const Tensor* const (&tensors)[N],
                                  LoopOptions options = {}) {
    const std::span all(sizes.data(), sizes.size());
    Broadcast operands[N];
    for (int i = 0; i < N; ++i) {
      const Tensor& tensor = *tensors[i];
      if (!tensor.defined()) continue;
      data[i] = TensorAccess::data(tensor);
      dtypes[i] = tensor.scalar_type();
      // The strides of a tensor whose rows are empty may be anything.
      if (options.skipped_axis < kMaxRank && tensor.numel() == 0) continue;
      const Dims& own = TensorAccess::sizes(tensor);
      operands[i] = {own.data(), TensorAccess::strides(tensor).data(), all.size() - own.size()};
    }
    for (std::size_t d = 0; d < all.size(); ++d) {
      if (all[d] != 0 || d == options.skipped_axis) continue;
      numel = 0;
      return;
    }
    for (std::size_t d = 0; d < all.size(); ++d) {
      if (d == options.skipped_axis) continue;
      LoopAxis<N> axis = {all[d], {}};
      for (int i = 0; i < N; ++i) axis.strides[i] = operands[i].stride(d);
      insert(axis, options.lead);
    }
    finish();
  }

  void insert(LoopAxis<N> axis, int lead = 0) {
    if (axis.size == 1) return;
    if (axis.strides[lead] < 0) {
      for (int i = 0; i < N; ++i) {
        data[i] += (axis.size - 1) * axis.strides[i] * element_size(dtypes[i]);
        axis.strides[i] = -axis.strides[i];
      }
    }
    numel *= axis.size;
    if (rank > 0 && merge_axes(axes[rank - 1], axis)) return;  // most do, which saves sorting them
    int at = rank++;
    for (; at > 0 && axes[at - 1].strides[lead] < axis.strides[lead]; --at) axes[at] = axes[at - 1];
    axes[at] = axis;
  }

  void finish() {
    if (rank == 0) {
      axes[rank++].size = 1;
      std::fill_n(axes[0].strides, N, 1);
    }
    int last = 0;
    for (int d = 1; d < rank; ++d) {
      if (!merge_axes(axes[last], axes[d])) axes[++last] = axes[d];
    }
    rank = last + 1;
  }

  /// The same elements in the order of another operand.
  LoopPlan led_by(int lead) const {
    LoopPlan plan = *this;
    plan.rank = 0;
    plan.numel = 1;
    for (int d = 0; d < rank; ++d) plan.insert(axes[d], lead);
    plan.finish();
    return plan;
  }

  const LoopAxis<N>& inner() const { return axes[rank - 1]; }

  /// Of the first `count` axes, the one along which `operand` steps least far, but does step; else
  /// the last.
  int densest_axis(int operand, int count) const {
    // Less one, a stride of 0 wraps to the largest.
    const auto distance = [&](int d) { return magnitude(axes[d].strides[operand]) - 1; };
    int best = count - 1;
    for (int d = best - 1; d >= 0; --d) {
      if (distance(d) < distance(best)) best = d;
    }
    return best;
  }

  /// Whether `operand` steps along the last axis, but less far along another. Going through the
  /// loops in order would then read it in scattered crumbs.
  bool is_crosswise(int operand) const {
    return inner().strides[operand] != 0 && densest_axis(operand, rank) != rank - 1;
  }

  AccessPattern pattern_of(int operand) const {
    const std::int64_t step = inner().strides[operand];
    if (inner().strides[0] != 1) return AccessPattern::General;
    if (step == 1) return rank == 1 ? AccessPattern::Flat : AccessPattern::Rows;
    if (step == 0) return AccessPattern::Broadcast;
    const LoopAxis<N>& across = axes[densest_axis(operand, rank)];
    if (across.strides[operand] != 1) return AccessPattern::General;
    const bool packed_there = across.size <= kMaxChannels && step == across.size;
    const bool packed_here = inner().size <= kMaxChannels && across.strides[0] == inner().size;
    return packed_there || packed_here ? AccessPattern::Interleave : AccessPattern::Transpose;
  }

 private:
  /// A tensor's strides along the axes that it is broadcast to.
  struct Broadcast {
    const std::int64_t* sizes = nullptr;
    const std::int64_t* strides = nullptr;
    std::size_t added = kMaxRank;  // axes in front of its own

    std::int64_t stride(std::size_t d) const {
      return d < added || sizes[d - added] == 1 ? 0 : strides[d - added];
    }
  };
};

}  // namespace plait::detail
