#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "core/src/matmul/plan.h"

namespace plait::detail::gpu {

/// Up to this many rows, a product waits on memory, and each row reads the weights for itself.
inline constexpr std::int64_t kFewRows = 8;

/// Sets each row of the output to the bias.
[[nodiscard]] cudaError_t launch_bias(const LinearPlan& plan, cudaStream_t stream);

}  // namespace plait::detail::gpu
