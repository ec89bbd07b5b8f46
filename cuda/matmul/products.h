#pragma once

// Products of many rows as calls of cuBLAS. Each function returns false, with the whole output
// still to be written, if plait's own kernel has to do the work.

#include "core/src/backend/backend.h"
#include "core/src/matmul/plan.h"

namespace plait::detail::gpu {

/// `bound` is of the current GPU, and is not being captured.
bool try_cublas(const LinearPlan& plan, const Launch& launch, const Stream& bound);
bool try_cublas(const MatmulPlan& plan, const Stream& bound);

}  // namespace plait::detail::gpu
