#include "core/src/quant/fit.h"

#include <plait/dispatch.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "core/src/base/float_environment.h"

namespace plait::detail {
namespace {

/// The arithmetic of PyTorch's MinMaxObserver, without its floor of 2^-23 on the scale. Out of
/// line, to keep it inside the caller's floating-point environment.
[[gnu::noinline]] void fit(const ValueRange* ranges, std::int64_t count, ScalarType dtype,
                           bool symmetric, float* scales, std::int32_t* zero_points) {
  const auto [lowest, highest] = code_limits(dtype);
  const float steps =
      is_float8_type(dtype)
          ? 2 * dispatch_float8(dtype, []<class T>() { return static_cast<float>(T::max()); })
          : static_cast<float>(std::int64_t{highest} - lowest);
  const auto middle = static_cast<std::int32_t>((std::int64_t{lowest} + highest + 1) / 2);
  for (std::int64_t i = 0; i < count; ++i) {
    const float below = -bit_cast<float>(ranges[i].low);
    const auto above = bit_cast<float>(ranges[i].high);
    float scale = symmetric ? std::max(below, above) / (steps / 2) : (above + below) / steps;
    if (std::isinf(scale)) scale = above / steps + below / steps;
    scales[i] = below == 0 && above == 0 ? 1 : std::max(scale, FLT_MIN);
    zero_points[i] = symmetric ? middle
                               : static_cast<std::int32_t>(std::min<std::int64_t>(
                                     lowest + std::llrint(below / scales[i]), highest));
  }
}

}  // namespace

void fit_ranges(const ValueRange* ranges, std::int64_t count, ScalarType dtype, bool symmetric,
                float* scales, std::int32_t* zero_points) {
  const DefaultFloatEnvironment environment;
  fit(ranges, count, dtype, symmetric, scales, zero_points);
}

}  // namespace plait::detail
