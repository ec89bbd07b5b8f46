#pragma once

#include <plait/dims.h>
#include <plait/scalar_type.h>
#include <plait/tensor.h>

#include <cstddef>
#include <cstdint>

#include "core/src/quant/element.h"

namespace plait::detail {

struct BlockAxis {
  std::int64_t size;
  std::int64_t block;         // from 1 to `size`
  std::int64_t block_stride;  // from one block's number to the next one's
};

/// A row-major array cut into blocks, which are numbered in row-major order too. Every granularity
/// is one. No two neighbouring axes could be merged, so most grids have one axis or two.
struct BlockGrid {
  int rank;  // at least 1
  std::int64_t numel;
  std::int64_t blocks;
  BlockAxis axes[kMaxRank];

  const BlockAxis& inner() const { return axes[rank - 1]; }
};

/// `sizes` has no 0. The last axis stays apart if `codes_per_element` does not divide it.
BlockGrid plan_blocks(const Dims& sizes, const Dims& block, int codes_per_element);

enum class Coding { ToCodes, ToValues };

/// Quantizing or dequantizing. Both sides are row-major and without gaps, except that each row of
/// packed codes starts a new byte.
struct QuantizePlan {
  Coding direction;
  BlockGrid grid;
  ScalarType value_dtype;  // float32, float16 or bfloat16
  ScalarType code_dtype;
  std::byte* values;
  std::byte* codes;
  /// One for each block; or null, and then all blocks have `scale` or `zero_point`.
  const float* scales;
  const std::int32_t* zero_points;
  float scale;
  std::int32_t zero_point;
  ZeroPointStep step;
};

/// Finding the range of each block.
struct RangePlan {
  BlockGrid grid;
  ScalarType value_dtype;  // as above
  const std::byte* values;
  ValueRange* ranges;  // one for each block, each holding only 0 at first
};

}  // namespace plait::detail
