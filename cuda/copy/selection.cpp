// Fits a plan to what the kernels require, and picks the fastest kernel that takes it.

#include <algorithm>

#include "cuda/copy/kernels.h"

namespace plait::detail::gpu {

IndexLimits index_limits;

namespace {

// Cutting a long axis at a multiple of this leaves both parts as well aligned as the whole.
constexpr std::int64_t kCutGranule = 256;

bool is_aligned(const void* address, std::int64_t bytes) {
  return reinterpret_cast<std::uintptr_t>(address) % static_cast<std::uintptr_t>(bytes) == 0;
}

void advance(CopyPlan& plan, std::int64_t dst_elements, std::int64_t src_elements) {
  plan.dst += dst_elements * element_size(plan.dst_dtype);
  plan.src += src_elements * element_size(plan.src_dtype);
}

void advance(FillPlan& plan, std::int64_t dst_elements, std::int64_t /*src_elements*/) {
  plan.dst += dst_elements * plan.element_size;
}

template <class Plan>
cudaError_t launch_in_pieces(const Plan& plan, cudaStream_t stream,
                             cudaError_t (*launch_piece)(const Plan&, cudaStream_t)) {
  if (plan.numel <= index_limits.elements_per_launch) return launch_piece(plan, stream);
  Plan piece = plan;
  PlanAxis& axis =
      *std::ranges::max_element(piece.axes, piece.axes + plan.rank, {}, &PlanAxis::size);
  const std::int64_t size = axis.size;
  const std::int64_t cut = size / 2 - (size / 2 >= kCutGranule ? size / 2 % kCutGranule : 0);
  axis.size = cut;
  piece.numel = plan.numel / size * cut;
  if (const cudaError_t error = launch_in_pieces(piece, stream, launch_piece)) return error;
  advance(piece, cut * axis.dst_stride, cut * axis.src_stride);
  axis.size = size - cut;
  piece.numel = plan.numel - piece.numel;
  return launch_in_pieces(piece, stream, launch_piece);
}

cudaError_t launch_best_copy(const CopyPlan& plan, cudaStream_t stream) {
  const bool transposes = plan.kind == CopyKind::Transpose || plan.kind == CopyKind::Interleave;
  Attempt attempt;
  if (plan.kind == CopyKind::Flat) attempt = try_flat(plan, stream);
  if (plan.kind == CopyKind::Interleave) attempt = try_interleave(plan, stream);
  if (!attempt && transposes) attempt = try_vector_transpose(plan, stream);
  if (!attempt && transposes) attempt = try_element_transpose(plan, stream);
  if (!attempt) attempt = try_rows(plan, stream);
  return attempt ? *attempt : launch_strided(plan, stream);
}

cudaError_t launch_best_fill(const FillPlan& plan, cudaStream_t stream) {
  const Attempt attempt = try_fill_rows(plan, stream);
  return attempt ? *attempt : launch_strided_fill(plan, stream);
}

template <class Plan>
void double_strides(Plan& plan) {
  for (int d = 0; d < plan.rank; ++d) {
    plan.axes[d].dst_stride *= 2;
    plan.axes[d].src_stride *= 2;
  }
}

// Complex elements that are aligned only to their parts move as reals.
cudaError_t copy_parts(CopyPlan plan, cudaStream_t stream) {
  const PlanAxis inner = plan.inner();
  plan.dst_dtype = plan.src_dtype = to_real_type(plan.dst_dtype);
  double_strides(plan);
  if (inner.dst_stride == 1 && inner.src_stride == 1) {
    plan.axes[plan.rank - 1] = {2 * inner.size, 1, 1};
    plan.numel *= 2;
    return launch_copy(plan, stream);
  }
  plan.kind = CopyKind::General;
  if (const cudaError_t error = launch_copy(plan, stream)) return error;
  advance(plan, 1, 1);
  return launch_copy(plan, stream);
}

cudaError_t fill_parts(FillPlan plan, cudaStream_t stream) {
  plan.element_size /= 2;
  double_strides(plan);
  if (const cudaError_t error = launch_fill(plan, stream)) return error;
  advance(plan, 1, 0);
  // The imaginary part first.
  std::rotate(plan.pattern, plan.pattern + plan.element_size, plan.pattern + sizeof(plan.pattern));
  return launch_fill(plan, stream);
}

}  // namespace

cudaError_t launch_copy(const CopyPlan& plan, cudaStream_t stream) {
  const std::int64_t width = element_size(plan.dst_dtype);
  if (plan.dst_dtype == plan.src_dtype &&
      !(is_aligned(plan.dst, width) && is_aligned(plan.src, width))) {
    return copy_parts(plan, stream);
  }
  return launch_in_pieces(plan, stream, launch_best_copy);
}

cudaError_t launch_fill(const FillPlan& plan, cudaStream_t stream) {
  if (!is_aligned(plan.dst, plan.element_size)) return fill_parts(plan, stream);
  return launch_in_pieces(plan, stream, launch_best_fill);
}

}  // namespace plait::detail::gpu
