#pragma once

// float8 weights with scales, laid out as in the checkpoints that vLLM and compressed-tensors read:
// `x.weight` holds codes, and the value of each is the code times its entry of `x.weight_scale`.

#include <plait/quantize.h>

#include <functional>

#include "core/src/io/convert/output.h"
#include "core/src/io/convert/plan.h"
#include "core/src/io/convert/quantization_error.h"

namespace plait::detail::conversion {

/// The tensor that will hold the scales of `matrix`.
Item scale_item(const Item& matrix, const Granularity& granularity);

/// Writes the step's matrix as float8 codes, and its scales. After each chunk it tells
/// `advance` how many more elements are done, which is 0 while it looks for a scale.
QuantizationError write_quantized(const Input& input, const Step& step,
                                  const Granularity& granularity, Output& output,
                                  const std::function<void(std::int64_t)>& advance);

}  // namespace plait::detail::conversion
