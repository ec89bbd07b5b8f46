#pragma once

#include <cmath>
#include <cstdint>

#include "core/src/backend/rows.h"
#include "core/src/matmul/windows.h"
#include "core/src/ops/dtypes.h"
#include "core/src/ops/table.h"
#include "core/src/quant/weight_view.h"

namespace plait::detail {

struct LinearPlan {
  /// The output, `x`, the multiplier and the residual. The last two may be the output, or null.
  RowLoop<4> rows;
  /// N, and K, which may be 0.
  std::int64_t outputs;
  std::int64_t inputs;
  WeightView weight;
  Row bias = {};
  nn::Activation activation = nn::Activation::None;
  Precision precision = Precision::Exact;

  // The rest is for the CPU only.

  /// Whether the activation comes after the residual.
  bool activates_last = false;
  /// The most that `Relu` gives.
  float ceiling = INFINITY;
  /// Stands in for `x`. The rows then have one axis.
  const Windows* windows = nullptr;
  /// For an `x` of adjacent 8-bit codes, by a packed weight of such with at most a scale a row.
  float scale = 1;
  std::int64_t zero_point = 0;
};

/// For `Relu`, the maximum is with zeros.
constexpr ElementwiseOp operation_of(nn::Activation activation) {
  switch (activation) {
    case nn::Activation::None:
    case nn::Activation::Relu:
      break;
    case nn::Activation::Gelu:
      return ElementwiseOp::Gelu;
    case nn::Activation::GeluTanh:
      return ElementwiseOp::GeluTanh;
    case nn::Activation::Silu:
      return ElementwiseOp::Silu;
  }
  return ElementwiseOp::Maximum;
}

constexpr bool is_product_type(ScalarType type) {
  return is_compute_type(type) && element_size(type) >= 4 && type != kUInt64;
}

template <class Visitor>
decltype(auto) dispatch_product(ScalarType type, Visitor&& visitor) {
  return dispatch_family<is_product_type, float>("product", type, visitor);
}

struct MatmulPlan {
  ScalarType type;
  /// The first column of each matrix of the output, `a` and `b`.
  RowLoop<3> batch;
  /// Bytes from one column to the next.
  std::int64_t column_steps[3];
  /// M, N and K, which is not 0.
  std::int64_t rows, columns, depth;

  PLAIT_HOST_DEVICE Matrix matrix(int operand, std::int64_t index) const {
    return Matrix{batch.row(operand, index), column_steps[operand]}.transposed();
  }
};

}  // namespace plait::detail
