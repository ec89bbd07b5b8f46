#include "core/src/copy/plan.h"

#include <cstring>

#include "core/src/tensor/extents.h"
#include "core/src/tensor/tensor_access.h"

namespace plait::detail {
namespace {

/// Adds an axis to a list that is sorted by falling destination stride.
void insert_sorted(PlanAxis* axes, int& rank, std::int64_t size, std::int64_t dst_stride,
                   std::int64_t src_stride) {
  int at = rank++;
  for (; at > 0 && axes[at - 1].dst_stride < dst_stride; --at) axes[at] = axes[at - 1];
  axes[at] = {size, dst_stride, src_stride};
}

bool continues(std::int64_t outer_stride, std::int64_t inner_stride, std::int64_t inner_size) {
  std::int64_t end = 0;
  return !__builtin_mul_overflow(inner_stride, inner_size, &end) && end == outer_stride;
}

/// Merges neighbours that are evenly spaced on both sides, and returns the new rank.
int merge(PlanAxis* axes, int rank) {
  int last = 0;
  for (int i = 1; i < rank; ++i) {
    const PlanAxis inner = axes[i];
    PlanAxis& outer = axes[last];
    if (continues(outer.dst_stride, inner.dst_stride, inner.size) &&
        continues(outer.src_stride, inner.src_stride, inner.size)) {
      outer = {outer.size * inner.size, inner.dst_stride, inner.src_stride};
    } else {
      axes[++last] = inner;
    }
  }
  return last + 1;
}

template <class Word>
std::uint64_t repeated(const std::byte* element) {
  Word bits = 0;
  std::memcpy(&bits, element, sizeof(Word));
  return bits * (UINT64_MAX / static_cast<Word>(UINT64_MAX));
}

void repeat_element(std::byte (&pattern)[16], const std::byte* element, std::int64_t width) {
  const std::uint64_t first = width == 1   ? repeated<std::uint8_t>(element)
                              : width == 2 ? repeated<std::uint16_t>(element)
                              : width == 4 ? repeated<std::uint32_t>(element)
                                           : repeated<std::uint64_t>(element);
  const std::uint64_t words[] = {first, width == 16 ? repeated<std::uint64_t>(element + 8) : first};
  std::memcpy(pattern, words, sizeof(pattern));
}

CopyKind classify(const CopyPlan& plan) {
  const PlanAxis& inner = plan.inner();
  const PlanAxis& across = plan.axes[plan.src_axis];
  if (inner.dst_stride != 1) return CopyKind::General;
  if (inner.src_stride == 1) return plan.rank == 1 ? CopyKind::Flat : CopyKind::Rows;
  if (inner.src_stride == 0) return CopyKind::Broadcast;
  if (across.src_stride != 1) return CopyKind::General;
  const bool packed_in_src = across.size <= kMaxChannels && inner.src_stride == across.size;
  const bool packed_in_dst = inner.size <= kMaxChannels && across.dst_stride == inner.size;
  return packed_in_src || packed_in_dst ? CopyKind::Interleave : CopyKind::Transpose;
}

}  // namespace

int densest_source_axis(const CopyPlan& plan, int rank) {
  int best = rank - 1;
  for (int i = best - 1; i >= 0; --i) {
    // Less one, a stride of 0 wraps to the largest.
    if (magnitude(plan.axes[i].src_stride) - 1 < magnitude(plan.axes[best].src_stride) - 1)
      best = i;
  }
  return best;
}

CopyPlan plan_copy(const Tensor& dst, const Tensor& src) {
  const Dims& sizes = TensorAccess::sizes(dst);
  const Dims& src_sizes = TensorAccess::sizes(src);
  const std::size_t added = sizes.size() - src_sizes.size();

  CopyPlan plan;  // the axes past `rank` stay unset: clearing them shows in a small copy
  plan.kind = CopyKind::Nothing;
  plan.rank = 0;
  plan.src_axis = 0;
  plan.dst_dtype = dst.scalar_type();
  plan.src_dtype = src.scalar_type();
  plan.numel = dst.numel();
  plan.dst = TensorAccess::data(dst);
  plan.src = TensorAccess::data(src);
  if (plan.numel == 0) return plan;

  for (std::size_t d = 0; d < sizes.size(); ++d) {
    if (sizes[d] == 1) continue;
    const bool broadcast = d < added || src_sizes[d - added] == 1;
    PlanAxis axis{sizes[d], TensorAccess::strides(dst)[d],
                  broadcast ? 0 : TensorAccess::strides(src)[d - added]};
    if (axis.dst_stride < 0) {
      plan.dst += (axis.size - 1) * axis.dst_stride * dst.element_size();
      plan.src += (axis.size - 1) * axis.src_stride * src.element_size();
      axis = {axis.size, -axis.dst_stride, -axis.src_stride};
    }
    insert_sorted(plan.axes, plan.rank, axis.size, axis.dst_stride, axis.src_stride);
  }
  if (plan.rank == 0) plan.axes[plan.rank++] = {1, 1, 1};
  plan.rank = merge(plan.axes, plan.rank);
  plan.src_axis = densest_source_axis(plan, plan.rank);
  plan.kind = classify(plan);
  return plan;
}

FillPlan plan_fill(const Tensor& dst, const std::byte* element) {
  const Dims& sizes = TensorAccess::sizes(dst);
  FillPlan plan;
  plan.rank = 0;
  plan.may_overlap = false;
  plan.element_size = dst.element_size();
  plan.numel = 0;
  plan.dst = TensorAccess::data(dst);
  repeat_element(plan.pattern, element, plan.element_size);
  if (dst.numel() == 0) return plan;

  plan.numel = 1;
  for (std::size_t d = 0; d < sizes.size(); ++d) {
    std::int64_t stride = TensorAccess::strides(dst)[d];
    if (sizes[d] == 1 || stride == 0) continue;
    if (stride < 0) {
      plan.dst += (sizes[d] - 1) * stride * plan.element_size;
      stride = -stride;
    }
    insert_sorted(plan.axes, plan.rank, sizes[d], stride, 0);
    plan.numel *= sizes[d];
  }
  if (plan.rank == 0) plan.axes[plan.rank++] = {1, 1, 0};
  plan.rank = merge(plan.axes, plan.rank);

  std::int64_t span = 0;
  for (int i = plan.rank - 1; i >= 0; --i) {
    plan.may_overlap |= plan.axes[i].dst_stride <= span;
    span += (plan.axes[i].size - 1) * plan.axes[i].dst_stride;
  }
  return plan;
}

}  // namespace plait::detail
