#pragma once

#include <cstdint>

#include "core/src/quant/element.h"

namespace plait::detail {

/// Turns `count` finite ranges into scales and zero points, on the host.
void fit_ranges(const ValueRange* ranges, std::int64_t count, ScalarType dtype, bool symmetric,
                float* scales, std::int32_t* zero_points);

}  // namespace plait::detail
