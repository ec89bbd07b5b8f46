#pragma once

// The innermost loops of the element-wise operations and the reductions, compiled once per
// instruction set. They need the default floating-point environment.

#include <cstdint>

#include "core/src/ops/table.h"

namespace plait::cpu {

/// `out` may be exactly an input. An operation with one input ignores `b`.
using ElementwiseKernel = void (*)(float* out, const float* a, const float* b, std::int64_t count);
ElementwiseKernel elementwise_kernel(detail::ElementwiseOp op);

/// `rows` rows of `length` adjacent floats.
struct FloatMatrix {
  const float* data;
  std::int64_t pitch;  // in floats
  std::int64_t rows;
  std::int64_t length;
};

struct ReduceKernels {
  /// Pairwise.
  float (*sum)(const float* x, std::int64_t count);
  /// `totals[i] += sum(row i)`
  void (*add_row_sums)(float* totals, const FloatMatrix& x);
  /// `totals[i] += sum(column i)`. The rounding error grows with the rows.
  void (*add_column_sums)(float* totals, const FloatMatrix& x);
  /// NaN if there is one.
  float (*largest)(const float* x, std::int64_t count);
};
const ReduceKernels& reduce_kernels();

}  // namespace plait::cpu
