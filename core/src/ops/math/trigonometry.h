#pragma once

// The circular functions and their inverses. float64 takes the C library's.

#include "core/src/ops/math/exponential.h"

namespace plait::detail::math {

inline constexpr double kHalfPi = 1.5707963267948966;
/// What float32 lacks of it.
inline constexpr auto kHalfPiLow = static_cast<float>(kHalfPi - static_cast<float>(kHalfPi));

/// So many quarter turns, modulo 4, and up to an eighth of a turn either way.
struct Angle {
  std::int32_t quarters;
  float rest;
};

PLAIT_FORMULA bool is_tame_angle(float x) { return std::fabs(x) < 0x1p20F; }

/// For any size. Each piece of 2 / pi has an exact product with `x`, whose whole turns are dropped.
PLAIT_FORMULA Angle split_large_angle(double x) {
  double quarters = 0;
  double rest = 0;
  const auto add = [&](double piece) {
    const double product = x * piece;
    rest += product - 4 * std::rint(product / 4);
    quarters += std::rint(rest);
    rest -= std::rint(rest);
  };
  add(0xa2f9836p-28);
  add(0xe4e4415p-56);
  add(0x29fc275p-84);
  add(0x7d1f534p-112);
  add(0xddc0db6p-140);
  add(0x295993cp-168);
  add(0x439041fp-196);
  return {is_nan(rest) ? 0 : static_cast<std::int32_t>(quarters),
          static_cast<float>(rest * kHalfPi)};
}

template <class M>
PLAIT_FORMULA Angle split_angle(M m, float x) {
  if (!M::kTame && !is_tame_angle(x)) return split_large_angle(x);
  constexpr float kRounder = 0x1.8p23F;  // adding it leaves a whole number in the lowest bits
  const float rounded = mul_add(m, x, static_cast<float>(1 / kHalfPi), kRounder);
  const double quarters = rounded - kRounder;
  // pi / 2 in two parts, the first so short that its product is exact.
  const double rest = mul_add(m, quarters, -0x1.0b4611a626331p-34,
                              mul_add(m, quarters, -0x1.921fb544p0, double{x}));
  return {bit_cast<std::int32_t>(rounded), static_cast<float>(rest)};
}

/// The sine of `angle` and `more` quarter turns.
template <class M>
PLAIT_FORMULA float sine_of(M m, Angle angle, std::int32_t more) {
  const float x = angle.rest;
  const float z = -x * x;
  const float sine = std::copysign(mul_add(m, x * z, factorial_series<3, 2, 4>(m, z), x), x);
  const float cosine = mul_add(m, z, factorial_series<2, 2, 5>(m, z), 1.F);
  const std::int32_t quarters = (angle.quarters & 3) + more;
  const float size = (quarters & 1) == 0 ? sine : cosine;
  return (quarters & 2) == 0 ? size : -size;
}

template <class M>
PLAIT_FORMULA float sin(M m, float x) {
  return sine_of(m, split_angle(m, x), 0);
}
template <class M>
PLAIT_FORMULA float cos(M m, float x) {
  return sine_of(m, split_angle(m, x), 1);
}
template <class M>
PLAIT_FORMULA float tan(M m, float x) {
  const Angle angle = split_angle(m, x);
  return sine_of(m, angle, 0) / sine_of(m, angle, 1);
}

/// `quarters` times pi / 2, plus `x`.
PLAIT_FORMULA float from_quarters(float quarters, float x) {
  return quarters * static_cast<float>(kHalfPi) + (quarters * kHalfPiLow + x);
}

// The polynomials below are minimax fits to float64, by Lawson's iteration.

/// asin |x| up to 1/2, and from there on half of acos |x|.
template <class M>
PLAIT_FORMULA float small_arc(M m, float x) {
  const float size = std::fabs(x);
  const float z = size <= 0.5F ? x * x : (1 - size) / 2;
  const float root = std::sqrt(z);
  const float sine = size <= 0.5F ? size : root;
  const float higher =
      polynomial(m, z, 0.166667536F, 0.0749524161F, 0.0454770997F, 0.0241476018F, 0.0422185659F);
  return mul_add(m, sine * z, higher, sine);
}

template <class M>
PLAIT_FORMULA float asin(M m, float x) {
  const float arc = small_arc(m, x);
  return std::copysign(std::fabs(x) <= 0.5F ? arc : from_quarters(1, -2 * arc), x);
}

template <class M>
PLAIT_FORMULA float acos(M m, float x) {
  const float arc = std::copysign(small_arc(m, x), x);
  const bool is_small = std::fabs(x) <= 0.5F;
  return from_quarters(is_small ? 1.F : x < 0 ? 2.F : 0.F, is_small ? -arc : 2 * arc);
}

template <class M>
PLAIT_FORMULA float atan2(M m, float y, float x) {
  const float rise = std::fabs(y);
  const float run = std::fabs(x);
  const bool is_steep = rise > run;
  const float ratio = (is_steep ? run : rise) / (is_steep ? rise : run);
  const float t = rise != run ? ratio : rise == 0 ? 0.F : 1.F;  // 0 / 0, and infinity by itself
  const float higher =
      polynomial(m, t * t, -0.333331525F, 0.199937731F, -0.142110556F, 0.106660038F, -0.0755221248F,
                 0.0432118364F, -0.0163679142F, 0.0029206886F);
  const float arc = mul_add(m, t * t * t, higher, t);
  const float forward = std::copysign(arc, x);
  const float quarters = is_steep ? 1.F : has_sign_bit(x) ? 2.F : 0.F;
  return std::copysign(from_quarters(quarters, is_steep ? -forward : forward), y);
}

template <class M>
PLAIT_FORMULA float atan(M m, float x) {
  return atan2(m, x, 1.F);
}

#define PLAIT_STANDARD(name)                     \
  template <class M>                             \
  PLAIT_FORMULA double name(M /*m*/, double x) { \
    return std::name(x);                         \
  }
PLAIT_STANDARD(sin)
PLAIT_STANDARD(cos)
PLAIT_STANDARD(tan)
PLAIT_STANDARD(asin)
PLAIT_STANDARD(acos)
PLAIT_STANDARD(atan)
#undef PLAIT_STANDARD

template <class M>
PLAIT_FORMULA double atan2(M /*m*/, double y, double x) {
  return std::atan2(y, x);
}

template <class M, Real T>
PLAIT_FORMULA T angle(M /*m*/, T x) {
  return is_nan(x) ? x : x < 0 ? T(2 * kHalfPi) : 0;
}

}  // namespace plait::detail::math
