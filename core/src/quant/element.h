#pragma once

// What quantization does to one value, defined once for host and device. On the host these need the
// default floating-point environment.

#include <plait/attributes.h>
#include <plait/convert.h>
#include <plait/scalar_type.h>

#include <cmath>
#include <cstdint>

namespace plait::detail {

struct CodeLimits {
  std::int32_t lowest;
  std::int32_t highest;
};

/// For a float8 dtype, {0, 0}: the zero points that it allows.
constexpr CodeLimits code_limits(ScalarType dtype) {
  if (dtype == kQInt8) return {INT8_MIN, INT8_MAX};
  if (dtype == kQUInt8) return {0, UINT8_MAX};
  if (dtype == kQInt32) return {INT32_MIN, INT32_MAX};
  if (dtype == kQUInt4x2) return {0, 15};
  return {0, dtype == kQUInt2x4 ? 3 : 0};
}

constexpr int codes_per_element(ScalarType dtype) {
  return dtype == kQUInt4x2 ? 2 : dtype == kQUInt2x4 ? 4 : 1;
}

/// Where the zero point joins `value * (1 / scale)`. It matters only at a tie, or within a
/// float32's last place of one; but PyTorch has all three ways, and the codes are to be the same.
enum class ZeroPointStep {
  BeforeRounding,  // a float32 sum, which is then rounded to an integer
  Fused,           // likewise, but the product is not rounded to float32 first
  AfterRounding,
};

/// `a * b`, which nvcc would fuse with a later sum if it were written so.
PLAIT_HOST_DEVICE inline float rounded_product(float a, float b) {
#ifdef __CUDA_ARCH__
  return __fmul_rn(a, b);
#else
  return a * b;
#endif
}

/// `a / b`, which --use_fast_math would only estimate.
PLAIT_HOST_DEVICE inline float rounded_quotient(float a, float b) {
#ifdef __CUDA_ARCH__
  return __fdiv_rn(a, b);
#else
  return a / b;
#endif
}

/// `inverse` is `1 / scale`.
PLAIT_HOST_DEVICE inline std::int32_t integer_code(float value, float inverse,
                                                   std::int32_t zero_point, CodeLimits limits,
                                                   ZeroPointStep step) {
  const auto offset = static_cast<float>(zero_point);
  const float product = rounded_product(value, inverse);
  const float level = step == ZeroPointStep::BeforeRounding ? product + offset
                      : step == ZeroPointStep::Fused        ? fmaf(value, inverse, offset)
                                                            : rintf(product) + offset;
  if (Binary32::is_nan(bit_cast<std::uint32_t>(level))) return zero_point;
  if (level >= static_cast<float>(limits.highest)) return limits.highest;
  if (level <= static_cast<float>(limits.lowest)) return limits.lowest;
  return static_cast<std::int32_t>(rintf(level));
}

PLAIT_HOST_DEVICE inline float integer_value(std::int32_t code, float scale,
                                             std::int32_t zero_point) {
  return static_cast<float>(std::int64_t{code} - zero_point) * scale;
}

/// What is then rounded to a `Float8`.
template <class Float8>
PLAIT_HOST_DEVICE float float8_level(float value, float scale) {
  constexpr float kLimit = Float8::max();
  const float level = rounded_quotient(value, scale);
  return level > kLimit ? kLimit : level < -kLimit ? -kLimit : level;
}

/// The extremes of some float32s and 0, as their bits, which makes finding them two integer maxima.
/// NaN counts as beyond the infinity of its sign.
struct ValueRange {
  std::uint32_t low = Binary32::kSign;
  std::int32_t high = 0;

  PLAIT_HOST_DEVICE void include(std::uint32_t bits) {
    include({bits, static_cast<std::int32_t>(bits)});
  }
  PLAIT_HOST_DEVICE void include(ValueRange other) {
    low = other.low > low ? other.low : low;
    high = other.high > high ? other.high : high;
  }
};

}  // namespace plait::detail
