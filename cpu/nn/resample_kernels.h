#pragma once

#include <cstddef>
#include <cstdint>

#include "core/src/nn/plan.h"

namespace plait::cpu {

/// Outputs from `first` on, each a row of `columns` adjacent elements, as each input is. Pitches
/// count bytes.
struct ResampledRows {
  std::byte* out;
  std::int64_t out_pitch;
  const std::byte* x;
  std::int64_t x_pitch;
  std::int64_t first, count, columns;
};

/// It writes the plan's type, and needs the default floating-point environment.
using ResampleKernel = void (*)(const detail::ResamplePlan& plan, const ResampledRows& rows);

/// Null unless `x` is of the plan's type, or that is float32 and `x` is uint8 or a kernel float.
ResampleKernel resample_kernel(const detail::ResamplePlan& plan, ScalarType x);

}  // namespace plait::cpu
