#pragma once

// Quantizing to GGUF's block formats.

#include <functional>

#include "core/src/io/convert/output.h"
#include "core/src/io/convert/plan.h"
#include "core/src/io/convert/quantization_error.h"

namespace plait::detail::conversion {

/// Writes the step's tensor in its format, and tells `advance` of each chunk's number of elements.
QuantizationError write_blocks(const Input& input, const Step& step, Output& output,
                               const std::function<void(std::int64_t)>& advance);

}  // namespace plait::detail::conversion
