#include <plait/describe.h>
#include <plait/overlap.h>

#include "core/src/backend/backend.h"
#include "core/src/base/message.h"
#include "core/src/copy/plan.h"

namespace plait {
namespace {

using detail::AccessPattern;
using detail::CopyPlan;
using detail::join_text;
using detail::kDst;
using detail::kSrc;

std::string describe_pattern(const CopyPlan& plan) {
  const std::int64_t run = plan.inner().size;
  const std::int64_t step = plan.inner().strides[kSrc];
  const std::int64_t across = plan.axes[plan.src_axis()].size;
  switch (plan.pattern()) {
    case AccessPattern::Flat:
      return join_text("flat: one run of ", run, run == 1 ? " element" : " elements");
    case AccessPattern::Rows:
      return join_text("rows: ", plan.numel / run, " runs of ", run, " elements");
    case AccessPattern::Broadcast:
      return join_text("broadcast: each source element fills a run of ", run);
    case AccessPattern::Transpose:
      return join_text("transpose: ", run, " x ", across, " elements at a time");
    case AccessPattern::Interleave:
      return join_text("interleave: ", std::min(run, across), " channels, from ",
                       step == across && across <= detail::kMaxChannels
                           ? "packed groups to planes"
                           : "planes to packed groups");
    case AccessPattern::General:
      break;
  }
  return join_text("general: ", run, " elements at a time, with a source stride of ", step);
}

std::string describe_plan(const CopyPlan& plan) {
  std::string text = describe_pattern(plan);
  if (plan.dtypes[kSrc] != plan.dtypes[kDst]) {
    text += join_text("\nconverting ", plan.dtypes[kSrc], " to ", plan.dtypes[kDst],
                      " in the same pass");
  }
  Dims sizes;
  Dims src_strides;
  Dims dst_strides;
  for (int i = 0; i < plan.rank; ++i) {
    sizes.push_back(plan.axes[i].size);
    src_strides.push_back(plan.axes[i].strides[kSrc]);
    dst_strides.push_back(plan.axes[i].strides[kDst]);
  }
  return join_text(text, "\nloops ", sizes, " with source strides ", src_strides,
                   " and destination strides ", dst_strides);
}

}  // namespace

std::string describe_copy(const Tensor& dst, const Tensor& src) {
  detail::check_copy(dst, src);
  const CopyPlan plan(dst, src);
  if (plan.numel == 0) return "nothing: there are no elements";
  if (overlap(dst, src) != Overlap::No) {
    if (plan.copies_onto_itself()) return "nothing: the source is the destination";
    return "staged: the two may overlap, so the source is cloned first, and the clone is copied";
  }
  const detail::Launch launch = {"copy_", {&dst, &src}, {}};
  return describe_plan(plan) + "\n" +
         with_backend(launch, [&](auto backend) { return backend.describe(plan, launch); });
}

}  // namespace plait
