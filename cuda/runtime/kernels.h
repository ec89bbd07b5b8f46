#pragma once

// The kernels as the host sees them. Each chooses among those of its family, and launches on the
// current device, where the plan's memory is. None takes memory, so a graph can capture them.

#include <cuda_runtime_api.h>

#include "core/src/backend/backend.h"

namespace plait::detail::gpu {

[[nodiscard]] cudaError_t launch_plan(const CopyPlan& plan, cudaStream_t stream);
[[nodiscard]] cudaError_t launch_plan(const FillPlan& plan, cudaStream_t stream);
[[nodiscard]] cudaError_t launch_plan(const ElementwisePlan& plan, cudaStream_t stream);
[[nodiscard]] cudaError_t launch_plan(const ReducePlan& plan, cudaStream_t stream);
[[nodiscard]] cudaError_t launch_plan(const ScanPlan& plan, cudaStream_t stream);
[[nodiscard]] cudaError_t launch_plan(const PositionsPlan& plan, cudaStream_t stream);
[[nodiscard]] cudaError_t launch_plan(const IndexPlan& plan, cudaStream_t stream);
[[nodiscard]] cudaError_t launch_plan(const GeneratePlan& plan, cudaStream_t stream);
[[nodiscard]] cudaError_t launch_plan(const MatmulPlan& plan, cudaStream_t stream);
[[nodiscard]] cudaError_t launch_plan(const ResamplePlan& plan, cudaStream_t stream);
[[nodiscard]] cudaError_t launch_plan(const QuantizePlan& plan, cudaStream_t stream);
[[nodiscard]] cudaError_t launch_plan(const RangePlan& plan, cudaStream_t stream);
[[nodiscard]] cudaError_t launch_plan(const LinearPlan& plan, cudaStream_t stream);
[[nodiscard]] cudaError_t launch_plan(const NormalizePlan& plan, cudaStream_t stream);
[[nodiscard]] cudaError_t launch_plan(const RopePlan& plan, cudaStream_t stream);
[[nodiscard]] cudaError_t launch_plan(const EmbeddingPlan& plan, cudaStream_t stream);
[[nodiscard]] cudaError_t launch_plan(const AttentionPlan& plan, cudaStream_t stream);

/// `workspace` has two entries for each key.
[[nodiscard]] cudaError_t launch_sort(const SortPlan& plan, std::int64_t* workspace,
                                      cudaStream_t stream);

Dims sample_workspace(const SamplePlan& plan);
[[nodiscard]] cudaError_t launch_sample(const SamplePlan& plan, std::uint64_t* workspace,
                                        cudaStream_t stream);

}  // namespace plait::detail::gpu
