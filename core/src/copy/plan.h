#pragma once

#include <plait/tensor.h>

#include <cstddef>
#include <cstdint>

#include "core/src/backend/loop_plan.h"

namespace plait::detail {

/// The operands of a copy. A fill has only the first.
inline constexpr int kDst = 0;
inline constexpr int kSrc = 1;

using CopyAxis = LoopAxis<2>;

/// Any two dtypes that convert. The source never overlaps the destination.
struct CopyPlan : LoopPlan<2> {
  using LoopPlan::LoopPlan;

  /// `src` must broadcast to `dst`.
  CopyPlan(const Tensor& dst, const Tensor& src);

  AccessPattern pattern() const { return pattern_of(kSrc); }
  int src_axis() const { return densest_axis(kSrc, rank); }

  /// Whether every element would land where it already is.
  bool copies_onto_itself() const;
};

/// Axes of stride 0 are gone, and the others may still overlap.
struct FillPlan : LoopPlan<1> {
  /// `element` is one element of the dtype of `dst`.
  FillPlan(const Tensor& dst, const std::byte* element);

  std::int64_t width() const { return element_size(dtypes[kDst]); }
  bool may_overlap() const;

  alignas(16) std::byte pattern[16];  // the element, repeated
};

/// `element` may be the start of `pattern`.
void repeat_element(std::byte (&pattern)[16], const std::byte* element, std::int64_t width);

/// Throws whatever `dst.copy_(src)` refuses.
void check_copy(const Tensor& dst, const Tensor& src);

}  // namespace plait::detail
