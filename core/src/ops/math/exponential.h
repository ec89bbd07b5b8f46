#pragma once

// Exponentials, logarithms and what is made of them, with no branches and no tables. Taylor's
// series serve float32 and float64 alike: on these short ranges a fit would save only one term.

#include "core/src/ops/math/arithmetic.h"

namespace plait::detail::math {

constexpr double factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }
template <int kN>
inline constexpr double kInverseFactorial = 1 / factorial(kN);

/// The sum of x^i / (kFirst + kStep * i)!, over `kTerms` values of i.
template <int kFirst, int kStep, int kTerms, class M, Real T>
PLAIT_FORMULA T factorial_series([[maybe_unused]] M m, [[maybe_unused]] T x) {
  constexpr auto kCoefficient = static_cast<T>(kInverseFactorial<kFirst>);
  if constexpr (kTerms == 1) {
    return kCoefficient;
  } else {
    return mul_add(m, factorial_series<kFirst + kStep, kStep, kTerms - 1>(m, x), x, kCoefficient);
  }
}

/// The sum of x^i * 2 / (kFirst + 2 i).
template <int kFirst, int kTerms, class M, Real T>
PLAIT_FORMULA T odd_series([[maybe_unused]] M m, [[maybe_unused]] T x) {
  if constexpr (kTerms == 1) {
    return T(2.0 / kFirst);
  } else {
    return mul_add(m, odd_series<kFirst + 2, kTerms - 1>(m, x), x, T(2.0 / kFirst));
  }
}

/// ln 2 in two parts, the first so short that its product with an exponent is exact.
template <Real T>
inline constexpr T kLn2High = sizeof(T) == 4 ? T(0.693359375) : T(0x1.62e42feep-1);
template <Real T>
inline constexpr T kLn2Low = sizeof(T) == 4 ? T(-2.1219444005469e-4) : T(0x1.a39ef35793c76p-33);
inline constexpr double kLog2E = 1.4426950408889634;

/// e^x as `(1 + excess) * 2^n`. The low bits of `twos` hold n plus the bias that was asked for.
template <Real T>
struct Exponential {
  using Bits = typename NativeFormat<T>::Bits;

  T excess;
  Bits twos;

  /// The power of two with this exponent field.
  static PLAIT_FORMULA T power(Bits field) {
    return bit_cast<T>(field << NativeFormat<T>::kMantissaBits);
  }
  /// For a bias of two fields: the factors of a power that need not be a normal number.
  PLAIT_FORMULA T first() const { return power(twos / 2); }
  PLAIT_FORMULA T second() const { return power(twos - twos / 2); }
};

template <Real T>
inline constexpr int kBias = NativeFormat<T>::kBias;
/// Past it, e^x is 0 or infinite, and `split_exponential` gives nonsense.
template <Real T>
inline constexpr T kExponentLimit = sizeof(T) == 4 ? 104 : 746;

/// As precisely as a `Result` needs.
template <int kAdded, Real Result, class M, Real T>
PLAIT_FORMULA Exponential<T> split_exponential(M m, T x) {
  using Bits = typename Exponential<T>::Bits;
  // Adding this leaves round(x / ln 2) in the lowest bits.
  constexpr T kRounder = T(3 * (Bits{1} << (NativeFormat<T>::kMantissaBits - 1))) + kAdded;
  const T rounded = mul_add(m, x, T(kLog2E), kRounder);
  const T twos = rounded - kRounder;
  const T rest = mul_add(m, twos, -kLn2Low<T>, mul_add(m, twos, -kLn2High<T>, x));
  // Even and odd terms apart, as two chains take half as long as one.
  constexpr int kPairs = sizeof(Result) == 4 ? 3 : 6;
  const T square = rest * rest;
  const T higher = mul_add(m, factorial_series<3, 2, kPairs>(m, square), rest,
                           factorial_series<2, 2, kPairs>(m, square));
  return {mul_add(m, square, higher, rest), bit_cast<Bits>(rounded)};
}

/// e^x times 2^kTwos.
template <int kTwos = 0, class M, Real T>
PLAIT_FORMULA T exp(M m, T x) {
  const auto split = split_exponential<2 * kBias<T> + kTwos, T>(m, x);
  // Both factors are cleared, as some processors are a hundred times slower when a product
  // underflows.
  const bool vanishes = x < -kExponentLimit<T>;
  const T result = (vanishes ? 0 : mul_add(m, split.excess, split.first(), split.first())) *
                   (vanishes ? 0 : split.second());
  return x > kExponentLimit<T> ? kInfinity<T> : result;
}

/// `factor * e^-x`, for `x` that is not negative. Where that vanishes, `factor` may be anything.
template <class M, Real T>
PLAIT_FORMULA T decayed(M m, T factor, T x) {
  constexpr int kLift = 60;  // keeps the power a normal number
  const auto split = split_exponential<kBias<T> + kLift, T>(m, -x);
  const T scale = factor * split.power(split.twos);
  return (x > kExponentLimit<T> ? 0 : mul_add(m, split.excess, scale, scale)) *
         T(1.0 / (std::int64_t{1} << kLift));
}

template <class M, Real T>
PLAIT_FORMULA T expm1(M m, T x) {
  // Half of it, as the power of two can overflow where the result does not.
  const auto split = split_exponential<kBias<T> - 1, T>(m, x);
  const T half = split.power(split.twos);
  const T result = 2 * mul_add(m, split.excess, half, half - T(0.5));
  const T large = x > (sizeof(T) == 4 ? 89 : 710) ? kInfinity<T> : result;
  return std::fabs(x) < T(0x1p-60) ? x : x < -50 ? -1 : large;
}

/// ln x is `twos * ln 2 + rest`.
template <Real T>
struct Logarithm {
  T twos, rest;
};

/// For finite `x` above 0, with `kTerms` of the series.
template <int kTerms, class M, Real T>
PLAIT_FORMULA Logarithm<T> split_logarithm(M m, T x) {
  using F = NativeFormat<T>;
  using Bits = typename F::Bits;
  constexpr T kWhole = T(Bits{1} << F::kMantissaBits);  // its last place is 1
  const bool is_subnormal = x < bit_cast<T>(F::kMantissa + 1);
  // The exponent goes up at each sqrt(2), which leaves a significand near 1.
  const Bits least = bit_cast<Bits>(T(0.7071067811865476));
  const Bits bits =
      bit_cast<Bits>(x * (is_subnormal ? kWhole : 1)) + (bit_cast<Bits>(T(1)) - least);
  const T twos = bit_cast<T>(bits >> F::kMantissaBits | bit_cast<Bits>(kWhole)) -
                 (is_subnormal ? kWhole + F::kBias + F::kMantissaBits : kWhole + F::kBias);
  const T f = bit_cast<T>((bits & F::kMantissa) + least) - 1;
  // ln(1 + f) is 2 atanh s. Its first term, 2 s, is f - s f, of which f is exact.
  const T s = f / (2 + f);
  return {twos, mul_add(m, s, mul_add(m, s * s, odd_series<3, kTerms>(m, s * s), -f), f)};
}

template <Real T>
inline constexpr int kLogarithmTerms = sizeof(T) == 4 ? 4 : 10;

/// `usual`, unless `x` is where every logarithm has the same special value.
template <Real T>
PLAIT_FORMULA T logarithm_or_special(T x, T usual) {
  const T special = x == 0 ? -kInfinity<T> : x < 0 ? kNan<T> : x;
  return all_of(x > 0, x < kInfinity<T>) ? usual : special;
}

/// ln x plus a `correction` that is small beside 1.
template <class M, Real T>
PLAIT_FORMULA T log(M m, T x, T correction = -T(0)) {
  const auto [twos, rest] = split_logarithm<kLogarithmTerms<T>>(m, x);
  const T small = mul_add(m, twos, kLn2Low<T>, correction) + rest;
  return logarithm_or_special(x, mul_add(m, twos, kLn2High<T>, small));
}

template <class M, Real T>
PLAIT_FORMULA T log2(M m, T x) {
  const auto [twos, rest] = split_logarithm<kLogarithmTerms<T>>(m, x);
  return logarithm_or_special(x, mul_add(m, rest, T(kLog2E), twos));
}

template <class M, Real T>
PLAIT_FORMULA T log1p(M m, T x) {
  const T sum = 1 + x;
  const T result = log(m, sum, (x - (sum - 1)) / sum);
  return sum == 1 ? x : result;
}

template <class M>
PLAIT_FORMULA float pow(M m, float base, float exponent) {
  // In float64, as the exponent multiplies the logarithm's error.
  const double size = std::fabs(base);
  const auto [twos, rest] = split_logarithm<6>(m, size);
  const double ln = logarithm_or_special(size, mul_add(m, twos, 1 / kLog2E, rest));
  const double product = ln * exponent;
  const auto split = split_exponential<kBias<double>, float>(m, product);
  const double power = split.power(split.twos);
  const auto usual = static_cast<float>(product < -200  ? 0
                                        : product > 200 ? kInfinity<double>
                                                        : mul_add(m, split.excess, power, power));
  const float result =
      any_of(exponent == 0, base == 1, all_of(base == -1, !is_nan(exponent))) ? 1 : usual;
  const bool is_whole = std::trunc(exponent) == exponent;
  const bool is_odd = all_of(is_whole, std::trunc(exponent / 2) != exponent / 2);
  const bool is_complex = all_of(base<0, base> - kInfinity<float>, !is_whole);
  return is_complex ? kNan<float> : is_odd ? std::copysign(result, base) : result;
}

template <class M>
PLAIT_FORMULA double pow(M /*m*/, double base, double exponent) {
  return std::pow(base, exponent);
}

template <class M, Real T>
PLAIT_FORMULA T sinh(M m, T x) {
  const T half = exp<-1>(m, std::fabs(x));
  const T higher = factorial_series < 3, 2, sizeof(T) == 4 ? 5 : 9 > (m, x * x);
  const T small = mul_add(m, x * x * x, higher, x);
  return std::fabs(x) < 1 ? small : std::copysign(half - T(0.25) / half, x);
}

template <class M, Real T>
PLAIT_FORMULA T cosh(M m, T x) {
  const T half = exp<-1>(m, std::fabs(x));
  return half + T(0.25) / half;
}

template <class M, Real T>
PLAIT_FORMULA T tanh(M m, T x) {
  const auto split = split_exponential<kBias<T>, T>(m, 2 * std::fabs(x));
  const T power = split.power(split.twos);
  const T less_one = mul_add(m, split.excess, power, power - 1);
  return std::copysign(std::fabs(x) > 20 ? 1 : less_one / (less_one + 2), x);
}

template <class M, Real T>
PLAIT_FORMULA T sigmoid(M m, T x) {
  const T small = decayed(m, T(1), std::fabs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

/// `x * sigmoid(u)`, where `u` has the sign of `x`. Minus infinity gives the limit, -0.
template <class M, Real T>
PLAIT_FORMULA T gated(M m, T x, T u) {
  const T small = decayed(m, T(1), std::fabs(u));
  const T kept = u < -kExponentLimit<T> ? -T(0) : x * small;
  return (u < 0 ? kept : x) / (1 + small);
}

// The polynomials of the next two are minimax fits to float64, by Lawson's iteration.

template <class M>
PLAIT_FORMULA float erf(M m, float x) {
  const float near = polynomial(m, x * x, 0.128379166F, -0.37612626F, 0.112835854F, -0.0268538129F,
                                0.00518832775F, -0.000801019371F, 7.85386073e-05F);
  const float size = std::fabs(x);
  const float far = polynomial(m, size, -1.12848008F, -0.635831475F, -0.105116114F, 0.0227984469F,
                               -0.00318694138F, 0.000210642553F);
  return size < 1 ? mul_add(m, x, near, x)
                  : std::copysign(size > 4 ? 1 : 1 - decayed(m, 1.F, size * -far), x);
}

/// `x` times the standard normal distribution function.
template <class M>
PLAIT_FORMULA float gelu(M m, float x) {
  // The tail is t P(t) exp(-x² / 2), where P's relative error is below 4e-8 for |x| up to 14.5.
  const float t = 1 / mul_add(m, std::fabs(x), 11 / 32.F, 1.F);
  const float even = polynomial(m, t * t, 0.137120545F, 0.116869517F, -0.0379090086F, -0.269682586F,
                                -0.0275824629F);
  const float odd = polynomial(m, t * t, 0.137525827F, 0.112107784F, 0.18874532F, 0.142805085F);
  return (x < 0 ? -0.F : x) - decayed(m, std::fabs(x) * t * mul_add(m, odd, t, even), x * 0.5F * x);
}

template <class M>
PLAIT_FORMULA double erf(M /*m*/, double x) {
  return std::erf(x);
}

template <class M>
PLAIT_FORMULA double gelu(M /*m*/, double x) {
  return larger(x, kLowest<double>) * (std::erfc(-0.7071067811865476 * x) / 2);
}

}  // namespace plait::detail::math
