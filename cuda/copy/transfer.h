#pragma once

#include <plait/context.h>
#include <plait/tensor.h>

#include "core/src/copy/plan.h"

namespace plait::detail::gpu {

/// Copies between the host and a GPU, or between two GPUs.
void transfer(const CopyPlan& plan, const Tensor& dst, const Tensor& src, const Context& context);

}  // namespace plait::detail::gpu
