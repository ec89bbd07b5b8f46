#pragma once

#include <plait/nn/weight.h>

#include <atomic>
#include <cstdint>

#include "core/src/backend/rows.h"

namespace plait::detail {

/// From floats to blocks. Only the CPU runs it.
struct BlockQuantizePlan {
  /// Q8_0, Q4_0, Q4_K or Q6_K.
  nn::WeightFormat format;
  /// The blocks, which are row-major, and the values.
  RowLoop<2> rows;
  std::int64_t blocks_in_row;
  /// Lowered to the number of each block whose values or scales are not finite.
  std::atomic<std::int64_t>& first_refused;
};

}  // namespace plait::detail
