#pragma once

// The innermost loops of the normalizations and of attention, compiled once per instruction set.
// They need the default floating-point environment. An output may be exactly an input.

#include <cstdint>

#include "cpu/matmul/kernels.h"

namespace plait::cpu {

/// Of the distances of some values from a point.
struct Moments {
  double sum = 0;
  double squares = 0;
};

struct RowKernels {
  /// `x * factor`
  void (*scale)(float* out, const float* x, std::int64_t count, float factor);
  /// `exp(x - shift)`, where no `x` is above `shift`.
  void (*exponentiate)(float* out, const float* x, std::int64_t count, float shift);

  Moments (*moments)(const float* x, std::int64_t count, float shift);
  /// `(x - shift - rest) * factor`. The sum of a large shift and a small rest would lose the rest.
  void (*standardize)(float* out, const float* x, std::int64_t count, float shift, double rest,
                      double factor);

  /// One step of a running softmax, for the rows of a panel. Turns `scores` into weights relative
  /// to each row's new `peak`, and brings its `total` and its `results` so far in line with that.
  void (*weigh_panel)(float* scores, std::int64_t keys, float* peak, float* total, float* results,
                      std::int64_t columns);
  /// Adds one key's `values`, by its `weights`, to the results of the rows in [first, last) of a
  /// panel. For the others, a weight of 0 would not hide infinity or NaN.
  void (*add_visible)(float* results, const float* weights, const float* values,
                      std::int64_t columns, std::int64_t first, std::int64_t last);
};
const RowKernels& row_kernels();

}  // namespace plait::cpu
