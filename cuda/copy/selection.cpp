// Fits a plan to what the kernels require, and picks the fastest kernel that takes it.

#include <algorithm>

#include "cuda/copy/kernels.h"
#include "cuda/runtime/kernels.h"

namespace plait::detail::gpu {

namespace {

bool is_aligned(const void* address, std::int64_t bytes) {
  return reinterpret_cast<std::uintptr_t>(address) % static_cast<std::uintptr_t>(bytes) == 0;
}

cudaError_t launch_best_copy(const CopyPlan& plan, cudaStream_t stream) {
  const bool transposes =
      plan.pattern() == AccessPattern::Transpose || plan.pattern() == AccessPattern::Interleave;
  Attempt attempt;
  if (plan.pattern() == AccessPattern::Flat) attempt = try_flat(plan, stream);
  if (plan.pattern() == AccessPattern::Interleave) attempt = try_interleave(plan, stream);
  if (!attempt && transposes) attempt = try_vector_transpose(plan, stream);
  if (!attempt && transposes) attempt = try_element_transpose(plan, stream);
  if (!attempt) attempt = try_rows(plan, stream);
  return attempt ? *attempt : launch_strided(plan, stream);
}

cudaError_t launch_best_fill(const FillPlan& plan, cudaStream_t stream) {
  const Attempt attempt = try_fill_rows(plan, stream);
  return attempt ? *attempt : launch_strided_fill(plan, stream);
}

/// Makes a plan of complex elements one of their real parts.
template <int N>
void take_real_parts(LoopPlan<N>& plan) {
  for (int i = 0; i < N; ++i) {
    plan.dtypes[i] = to_real_type(plan.dtypes[i]);
    for (int d = 0; d < plan.rank; ++d) plan.axes[d].strides[i] *= 2;
  }
}

template <int N>
void move_to_imaginary_parts(LoopPlan<N>& plan) {
  for (int i = 0; i < N; ++i) plan.data[i] += element_size(plan.dtypes[i]);
}

// Complex elements that are aligned only to their parts move as reals.
cudaError_t copy_parts(CopyPlan plan, cudaStream_t stream) {
  const CopyAxis inner = plan.inner();
  take_real_parts(plan);
  if (inner.strides[kDst] == 1 && inner.strides[kSrc] == 1) {
    plan.axes[plan.rank - 1] = {2 * inner.size, {1, 1}};
    plan.numel *= 2;
    return launch_plan(plan, stream);
  }
  if (const cudaError_t error = launch_plan(plan, stream)) return error;
  move_to_imaginary_parts(plan);
  return launch_plan(plan, stream);
}

cudaError_t fill_parts(FillPlan plan, cudaStream_t stream) {
  take_real_parts(plan);
  if (const cudaError_t error = launch_plan(plan, stream)) return error;
  move_to_imaginary_parts(plan);
  // The imaginary part first.
  std::rotate(plan.pattern, plan.pattern + plan.width(), plan.pattern + sizeof(plan.pattern));
  return launch_plan(plan, stream);
}

}  // namespace

cudaError_t launch_plan(const CopyPlan& plan, cudaStream_t stream) {
  const std::int64_t width = element_size(plan.dtypes[kDst]);
  if (plan.dtypes[kDst] == plan.dtypes[kSrc] &&
      !(is_aligned(plan.data[kDst], width) && is_aligned(plan.data[kSrc], width))) {
    return copy_parts(plan, stream);
  }
  return launch_in_pieces(plan, stream, launch_best_copy);
}

cudaError_t launch_plan(const FillPlan& plan, cudaStream_t stream) {
  if (!is_aligned(plan.data[kDst], plan.width())) return fill_parts(plan, stream);
  return launch_in_pieces(plan, stream, launch_best_fill);
}

}  // namespace plait::detail::gpu
