#pragma once

#include "core/src/backend/backend.h"
#include "core/src/ops/plan.h"

namespace plait::detail {

/// Runs a plan for `dense`, which is row-major. It reads `table`, if that is defined.
inline void generate(const char* operation, GeneratePlan plan, const Tensor& dense,
                     const Context& context, const Tensor& table = {}) {
  plan.out = {TensorAccess::data(dense), dense.scalar_type(), dense.element_size()};
  plan.count = dense.numel();
  if (plan.count > 0) execute(plan, {operation, {&dense, &table}, context});
}

}  // namespace plait::detail
