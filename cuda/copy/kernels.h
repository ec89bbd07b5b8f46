#pragma once

// The kernels as the host sees them. All run on the current device, where the plan's memory is.

#include <cuda_runtime_api.h>

#include <cstdint>
#include <optional>

#include "core/src/copy/plan.h"
#include "core/src/quant/plan.h"

namespace plait::detail::gpu {

/// Choose the kernels for any plan, and launch them.
[[nodiscard]] cudaError_t launch_copy(const CopyPlan& plan, cudaStream_t stream);
[[nodiscard]] cudaError_t launch_fill(const FillPlan& plan, cudaStream_t stream);
[[nodiscard]] cudaError_t launch_quantize(const QuantizePlan& plan, cudaStream_t stream);
[[nodiscard]] cudaError_t launch_dequantize(const QuantizePlan& plan, cudaStream_t stream);
[[nodiscard]] cudaError_t launch_find_ranges(const RangePlan& plan, cudaStream_t stream);

/// Tests lower these, to reach with small tensors what otherwise takes gigabytes.
struct IndexLimits {
  /// Larger plans are cut up, so that kernels can count their work in 31 bits, padding included.
  std::int64_t elements_per_launch = std::int64_t{1} << 30;
  /// The element-wise kernel computes addresses in 32 bits while no offset exceeds this.
  std::int64_t narrow_offset_bytes = INT32_MAX;
};
extern IndexLimits index_limits;

// The rest take plans within `elements_per_launch`. Unless they convert, their elements must be
// aligned to their whole size, which complex ones need not be.

/// Empty if the kernel does not suit the plan's dtypes, shape or alignment, and nothing was done.
using Attempt = std::optional<cudaError_t>;

Attempt try_flat(const CopyPlan& plan, cudaStream_t stream);
Attempt try_rows(const CopyPlan& plan, cudaStream_t stream);
Attempt try_interleave(const CopyPlan& plan, cudaStream_t stream);
Attempt try_vector_transpose(const CopyPlan& plan, cudaStream_t stream);
Attempt try_element_transpose(const CopyPlan& plan, cudaStream_t stream);
cudaError_t launch_strided(const CopyPlan& plan, cudaStream_t stream);

Attempt try_fill_rows(const FillPlan& plan, cudaStream_t stream);
cudaError_t launch_strided_fill(const FillPlan& plan, cudaStream_t stream);

}  // namespace plait::detail::gpu
