#pragma once

#include <cstdint>

#include "core/src/backend/rows.h"

namespace plait::detail {

struct LinearPlan {
  /// The output and `x`.
  RowLoop<2> rows;
  /// N, and K, which may be 0.
  std::int64_t outputs;
  std::int64_t inputs;
  Matrix weight;
  Row bias;
};

}  // namespace plait::detail
