#pragma once

// Attention for few queries, in heads that move as vectors, with the keys split among blocks.

#include <cuda_runtime_api.h>

#include <cstdint>

#include "core/src/nn/plan.h"

namespace plait::detail::gpu {

/// How many blocks a query should have to fill the current GPU; 0 if the plan does not suit.
int attention_splits(const AttentionPlan& plan);

/// For more than one split, `partials` has `value_size + 2` floats for each split of each query.
[[nodiscard]] cudaError_t launch_split_attention(const AttentionPlan& plan, int splits,
                                                 float* partials, cudaStream_t stream);

}  // namespace plait::detail::gpu
