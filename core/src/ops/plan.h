#pragma once

#include <plait/dispatch.h>

#include <cstdint>
#include <cstdlib>

#include "core/src/backend/loop_plan.h"
#include "core/src/backend/rows.h"
#include "core/src/ops/table.h"

namespace plait::detail {

/// The dtypes of `DtypeRule::Floats`, which the kernels read and write in place.
constexpr bool is_kernel_float(ScalarType dtype) {
  return dtype == kFloat32 || dtype == kFloat16 || dtype == kBFloat16;
}

/// As `dispatch`, for those.
template <class Visitor>
decltype(auto) dispatch_kernel_float(ScalarType dtype, Visitor&& visitor) {
  return dispatch_family<is_kernel_float, float>("16- or 32-bit floating", dtype, visitor);
}

struct ElementwisePlan {
  static constexpr int kOperands = 3;

  ElementwiseOp op;
  /// The output, then as many inputs as `op` has. An input may be the output.
  LoopPlan<kOperands> loop;
};

struct ReducePlan {
  Reduction op;
  /// The output, which has one element for each row, and the input, which leads.
  RowLoop<2> rows;
  /// Of a row. 0 only for a sum.
  std::int64_t length;

  /// Whether neighbouring rows are closer together in the input than the elements of one.
  bool rows_lie_side_by_side() const {
    const std::int64_t pitch = rows.inner().strides[1] * rows.widths[1];
    return rows.numel > 1 && pitch != 0 && (length <= 1 || pitch <= std::abs(rows.steps[1]));
  }
};

}  // namespace plait::detail
