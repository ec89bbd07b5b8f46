#pragma once

// The innermost loops of <plait/ops.h>, compiled once per instruction set. They work on adjacent
// elements of a compute type, and need the default floating-point environment.

#include <cstddef>
#include <cstdint>

#include "core/src/ops/plan.h"

namespace plait::cpu {

/// `operands` are the output, which may be exactly an input, and then the inputs.
using ElementwiseKernel = void (*)(std::byte* const* operands, std::int64_t count);
ElementwiseKernel elementwise_kernel(detail::ElementwiseOp op, ScalarType type);

inline void combine_floats(detail::ElementwiseOp op, float* out, const float* other,
                           std::int64_t count) {
  auto* const bytes = reinterpret_cast<std::byte*>(out);
  std::byte* const operands[] = {bytes, bytes,
                                 reinterpret_cast<std::byte*>(const_cast<float*>(other))};
  elementwise_kernel(op, kFloat32)(operands, count);
}

/// `rows` rows of `length` adjacent terms.
struct Terms {
  const std::byte* data;
  std::int64_t pitch;  // in bytes
  std::int64_t rows;
  std::int64_t length;
  /// For a sum of squares, one for each total.
  const double* centres;
  /// Of each total's first term here, among all of its terms.
  std::int64_t first_index;
};

struct ReduceKernels {
  /// What a total takes. One that gives an index has that in its last 8 bytes.
  std::int64_t total_bytes;
  void (*start)(std::byte* totals, std::int64_t count);
  /// Row i goes into `totals[i]`, pairwise.
  void (*take_rows)(std::byte* totals, const Terms& terms);
  /// Column i does. The rounding error grows with the rows.
  void (*take_columns)(std::byte* totals, const Terms& terms);
  void (*merge)(std::byte* totals, const std::byte* others, std::int64_t count);
};
const ReduceKernels& reduce_kernels(detail::Reduction op, ScalarType type);

/// The same for one row of floats.
struct FloatReductions {
  float (*sum)(const float* x, std::int64_t count);
  float (*largest)(const float* x, std::int64_t count);
};
const FloatReductions& float_reductions();

/// The elements of a plan from `first` on.
using GenerateKernel = void (*)(std::byte* out, const detail::GeneratePlan& plan,
                                std::int64_t first, std::int64_t count);
GenerateKernel generate_kernel(const detail::GeneratePlan& plan);

}  // namespace plait::cpu
