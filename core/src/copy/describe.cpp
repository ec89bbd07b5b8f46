#include <plait/describe.h>
#include <plait/overlap.h>

#include "core/src/base/message.h"
#include "core/src/copy/plan.h"

namespace plait {
namespace {

using detail::CopyKind;
using detail::CopyPlan;
using detail::join_text;

std::string describe_kind(const CopyPlan& plan) {
  if (plan.kind == CopyKind::Nothing) return "nothing: there are no elements";
  const std::int64_t run = plan.inner().size;
  const std::int64_t across = plan.axes[plan.src_axis].size;
  switch (plan.kind) {
    case CopyKind::Flat:
      return join_text("flat: one run of ", run, run == 1 ? " element" : " elements");
    case CopyKind::Rows:
      return join_text("rows: ", plan.numel / run, " runs of ", run, " elements");
    case CopyKind::Broadcast:
      return join_text("broadcast: each source element fills a run of ", run);
    case CopyKind::Transpose:
      return join_text("transpose: ", run, " x ", across, " elements at a time, in tiles");
    case CopyKind::Interleave:
      return join_text("interleave: ", std::min(run, across), " channels, from ",
                       plan.inner().src_stride == across && across <= detail::kMaxChannels
                           ? "packed groups to planes"
                           : "planes to packed groups");
    default:
      return join_text("general: ", run, " elements at a time, with a source stride of ",
                       plan.inner().src_stride);
  }
}

std::string describe_plan(const CopyPlan& plan) {
  std::string text = describe_kind(plan);
  if (plan.kind == CopyKind::Nothing) return text;
  if (plan.src_dtype != plan.dst_dtype) {
    text += join_text("\nconverting ", plan.src_dtype, " to ", plan.dst_dtype, " in the same pass");
  }
  Dims sizes;
  Dims src_strides;
  Dims dst_strides;
  for (int i = 0; i < plan.rank; ++i) {
    sizes.push_back(plan.axes[i].size);
    src_strides.push_back(plan.axes[i].src_stride);
    dst_strides.push_back(plan.axes[i].dst_stride);
  }
  return join_text(text, "\nloops ", sizes, " with source strides ", src_strides,
                   " and destination strides ", dst_strides);
}

}  // namespace

std::string describe_copy(const Tensor& dst, const Tensor& src) {
  detail::check_copy(dst, src);
  const CopyPlan plan = detail::plan_copy(dst, src);
  if (overlap(dst, src) != Overlap::No) {
    if (detail::copies_onto_itself(plan)) return "nothing: the source is the destination";
    return "staged: the two may overlap, so the source is cloned first, and the clone is copied";
  }
  if (dst.device() == src.device()) return describe_plan(plan);
  return join_text(describe_plan(plan), "\ncrossing from ", src.device(), " to ", dst.device());
}

}  // namespace plait
