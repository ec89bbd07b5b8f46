#pragma once

#include <plait/dims.h>
#include <plait/scalar_type.h>
#include <plait/tensor.h>

#include <cstddef>
#include <cstdint>

namespace plait::detail {

/// What the innermost axes of a plan look like. From `Flat` to `Interleave` the destination's last
/// axis has stride 1.
enum class CopyKind {
  Nothing,     // no elements
  Flat,        // one axis, with stride 1 on both sides
  Rows,        // the last axis has stride 1 in the source too
  Broadcast,   // the last axis has stride 0 in the source
  Transpose,   // another axis, `src_axis`, has stride 1 in the source
  Interleave,  // a transpose to or from densely packed groups of at most kMaxChannels
  General,     // anything else
};

inline constexpr std::int64_t kMaxChannels = 4;

/// Strides count elements.
struct PlanAxis {
  std::int64_t size;
  std::int64_t dst_stride;
  std::int64_t src_stride;
};

/// A copy in its simplest form, which every backend executes. The axes run from the largest
/// destination stride to the smallest, all positive; none has size 1, unless it is the only one;
/// and no two neighbours could be merged. Source strides may be zero or negative.
struct CopyPlan {
  CopyKind kind;
  int rank;      // at least 1, unless the kind is Nothing
  int src_axis;  // the axis with the smallest non-zero source stride; else the last
  ScalarType dst_dtype;
  ScalarType src_dtype;
  std::int64_t numel;
  std::byte* dst;
  const std::byte* src;
  PlanAxis axes[kMaxRank];

  const PlanAxis& inner() const { return axes[rank - 1]; }
};

/// A fill, with axes as in a CopyPlan but no source strides. Axes of stride 0 are gone, and the
/// others may still overlap.
struct FillPlan {
  int rank;
  bool may_overlap;
  std::int64_t element_size;
  std::int64_t numel;  // 0 if there is nothing to do
  std::byte* dst;
  alignas(16) std::byte pattern[16];  // the element, repeated
  PlanAxis axes[kMaxRank];

  const PlanAxis& inner() const { return axes[rank - 1]; }
};

/// Throws whatever `dst.copy_(src)` refuses.
void check_copy(const Tensor& dst, const Tensor& src);

/// `src` must broadcast to `dst`, and `dst` must not overlap itself.
CopyPlan plan_copy(const Tensor& dst, const Tensor& src);

/// Of the first `rank` axes, the one that steps least far in the source, but does step; else the
/// last.
int densest_source_axis(const CopyPlan& plan, int rank);

/// Whether every element would land where it already is.
bool copies_onto_itself(const CopyPlan& plan);

/// `element` is one element of the dtype of `dst`.
FillPlan plan_fill(const Tensor& dst, const std::byte* element);

}  // namespace plait::detail
