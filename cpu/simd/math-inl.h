// Arithmetic on vectors of floats. Included once per instruction set.

#if defined(PLAIT_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_MATH_INL_H
#undef PLAIT_MATH_INL_H
#else
#define PLAIT_MATH_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Lanes = hn::ScalableTag<float>;
using Vector = hn::Vec<Lanes>;
inline constexpr auto kLanes = static_cast<std::int64_t>(hn::MaxLanes(Lanes()));

HWY_INLINE Vector constant(float value) { return hn::Set(Lanes(), value); }
HWY_INLINE Vector read(const float* x) { return hn::LoadU(Lanes(), x); }
HWY_INLINE void write(float* out, Vector v) { hn::StoreU(v, Lanes(), out); }

/// Up to a vector of elements, and then `padding`.
HWY_INLINE Vector read_last(const float* x, std::int64_t count, float padding) {
  float lanes[kLanes];
  write(lanes, constant(padding));
  std::memcpy(lanes, x, count * sizeof(float));
  return read(lanes);
}

/// `out = function(in..)`, a vector at a time. `out` may be exactly an input.
template <class Function, class... Floats>
HWY_INLINE void transform(float* out, std::int64_t count, const Function& function,
                          const Floats*... in) {
  std::int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) write(out + i, function(read(in + i)...));
  if (i == count) return;
  float last[kLanes];
  write(last, function(read_last(in + i, count - i, 0)...));
  std::memcpy(out + i, last, (count - i) * sizeof(float));
}

HWY_INLINE Vector mul_add(Vector a, Vector b, Vector c) { return hn::MulAdd(a, b, c); }

/// The highest power comes first.
template <std::size_t kTerms>
HWY_INLINE Vector polynomial(Vector x, const float (&coefficients)[kTerms]) {
  Vector value = constant(coefficients[0]);
  for (std::size_t i = 1; i < kTerms; ++i) value = mul_add(value, x, constant(coefficients[i]));
  return value;
}

/// For `x` up to about 0. Unlike Highway's own it keeps NaN. What would be subnormal is 0.
HWY_INLINE Vector exponential(Vector x) {
  const hn::RebindToUnsigned<Lanes> bits;
  // Adding this leaves round(x / ln 2) + 127, the exponent's field, in the lowest bits.
  const Vector rounder = constant(0x1.8p23F + 127);
  const Vector rounded = mul_add(x, constant(1.44269504F), rounder);
  const Vector twos = rounded - rounder;
  // ln 2 in two parts, the first so short that its product is exact.
  const Vector rest =
      mul_add(twos, constant(2.12194440e-4F), mul_add(twos, constant(-0.693359375F), x));
  constexpr float kSeries[] = {1 / 5040.F, 1 / 720.F, 1 / 120.F, 1 / 24.F, 1 / 6.F, 0.5F, 1, 1};
  const Vector power = hn::BitCast(Lanes(), hn::ShiftLeft<23>(hn::BitCast(bits, rounded)));
  return hn::IfThenZeroElse(x < constant(-87), polynomial(rest, kSeries) * power);
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
