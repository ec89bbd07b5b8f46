#pragma once

// What the operators that multiply by weights share.

#include "formulas.h"

namespace plait::onnx {

/// The right side of a product.
struct Matrix {
  /// From [.., K, N]. While loading, a matrix of floats is packed.
  Matrix(const Call& c, const Tensor& right);
  /// From 8-bit codes [N, K], with scales of any sign. `zero_point` may be undefined.
  Matrix(const Call& c, const Term& codes, const Term& scale, const Term& zero_point,
         const Granularity& granularity);

  /// `x` times this, and then the steps.
  Term times(const Call& c, const Term& x, const nn::LinearOptions& steps = {}) const;

  /// One of the two is defined.
  nn::Weight weight;
  Tensor tensor;
};

/// The node's own `bias`, which may be undefined, and its epilogue, if one call can do all that for
/// a result of these sizes.
std::optional<nn::LinearOptions> fused_steps(const Call& c, const Dims& sizes, const Tensor& bias);

/// The node's epilogue, a step at a time.
Term with_epilogue(const Call& c, Term y);

/// `x` times `right` plus `bias`, which may be undefined, and then the node's epilogue.
Term finished_product(const Call& c, const Term& x, const Matrix& right, const Tensor& bias = {});

}  // namespace plait::onnx
