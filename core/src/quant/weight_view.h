#pragma once

// A weight as the backends see it, and the plans that make one.

#include <plait/nn/weight.h>

#include <cstdint>

#include "core/src/backend/rows.h"

namespace plait::detail {

/// A packed weight is cut into panels of this many rows, the last one filled up with zeros. In a
/// panel the rows take turns: element by element, or as cpu/quant/packing.h says for blocks.
inline constexpr std::int64_t kPanelRows = 16;

struct WeightView {
  /// The [N, K] values or codes, or rows of adjacent blocks. If packed, a row for each panel.
  Matrix data;
  nn::WeightFormat format = nn::WeightFormat::Dense;
  /// Only ever on the CPU.
  bool is_packed = false;

  // For `Scaled`, value [n, k] is `(code - zero_points[i]) * scales[i]`, where i is `scale_index`.
  const float* scales = nullptr;
  const float* zero_points = nullptr;  // null if all are 0
  std::int64_t block_rows = 1, block_columns = 1, blocks_across = 1;

  PLAIT_HOST_DEVICE std::int64_t scale_index(std::int64_t n, std::int64_t k) const {
    return n / block_rows * blocks_across + k / block_columns;
  }
};

/// Between the rows of a block format and its panels. Only the CPU runs it.
struct PackPlan {
  nn::WeightFormat format;
  bool unpacks;
  Matrix blocks;
  Matrix panels;
  std::int64_t rows, blocks_in_row;
};

}  // namespace plait::detail
