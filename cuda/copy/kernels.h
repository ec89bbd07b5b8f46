#pragma once

// The kernels among which selection.cpp chooses.

#include <cuda_runtime_api.h>

#include <optional>

#include "core/src/copy/plan.h"
#include "cuda/device/pieces.h"

namespace plait::detail::gpu {

// They take plans within `elements_per_launch`. Unless they convert, their elements must be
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
