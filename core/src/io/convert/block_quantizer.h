#pragma once

// Quantizing to GGUF's block formats.

#include <functional>

#include "core/src/io/convert/output.h"
#include "core/src/io/convert/plan.h"
#include "core/src/io/convert/quantization_error.h"

namespace plait::detail::conversion {

/// A format that `weights` may name.
struct BlockTarget {
  nn::WeightFormat format;
  /// For rows that its blocks do not divide: one with blocks of 32, and no fewer bits.
  nn::WeightFormat fallback;
  /// Its number in `general.file_type`.
  std::uint32_t file_type;
};

/// Throws if there is none.
const BlockTarget& find_target(nn::WeightFormat format);

/// `wanted` or its fallback; empty if the blocks of neither divide a row of so many values.
std::optional<nn::WeightFormat> fitting_format(nn::WeightFormat wanted, std::int64_t row);

/// Writes the step's tensor in its format, and tells `advance` of each chunk's number of elements.
QuantizationError write_blocks(const Input& input, const Step& step, Output& output,
                               const std::function<void(std::int64_t)>& advance);

}  // namespace plait::detail::conversion
