#pragma once

// Steps that reductions and normalizations share. Each output has the sizes of `x`, but 1 along
// `axes`.

#include "core/src/ops/operation.h"

namespace plait::detail {

Dims reduced_sizes(const Tensor& x, AxisSet axes);
/// How many elements each result has.
double term_count(const Tensor& x, AxisSet axes);

/// For real `x`, into float64: the mean, and the sum of the squared distances from it.
void find_moments(const Operation& call, const Tensor& mean, const Tensor& squares, const Tensor& x,
                  AxisSet axes);

void find_norm(const Operation& call, const Tensor& out, const Tensor& x, AxisSet axes, double p);

}  // namespace plait::detail
