#pragma once

// The same functions of complex numbers. Those with branch cuts are the standard library's, in
// complex128.

#ifdef __CUDACC__
#include <cuda/std/complex>
#else
#include <complex>
#endif

#include "core/src/ops/math/trigonometry.h"

namespace plait::detail::math {

#ifdef __CUDACC__
namespace standard = ::cuda::std;
#else
namespace standard = ::std;
#endif

template <class T>
using Complex = ComplexNumber<T>;

template <Real T>
PLAIT_FORMULA Complex<T> plus(Complex<T> a, Complex<T> b) {
  return {a.real() + b.real(), a.imag() + b.imag()};
}
template <Real T>
PLAIT_FORMULA Complex<T> minus(Complex<T> a, Complex<T> b) {
  return {a.real() - b.real(), a.imag() - b.imag()};
}
template <Real T>
PLAIT_FORMULA Complex<T> times(Complex<T> a, Complex<T> b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}
template <Real T>
PLAIT_FORMULA Complex<T> negated(Complex<T> z) {
  return {-z.real(), -z.imag()};
}

/// Smith's method, which squares nothing and so cannot overflow early.
template <Real T>
PLAIT_FORMULA Complex<T> divide(Complex<T> a, Complex<T> b) {
  if (std::fabs(b.real()) < std::fabs(b.imag())) {
    a = {a.imag(), -a.real()};
    b = {b.imag(), -b.real()};
  }
  const T ratio = b.imag() == 0 ? 0 : b.imag() / b.real();
  const T scale = b.real() + b.imag() * ratio;
  return {(a.real() + a.imag() * ratio) / scale, (a.imag() - a.real() * ratio) / scale};
}

template <Real T>
PLAIT_FORMULA bool is_nan(Complex<T> z) {
  return any_of(is_nan(z.real()), is_nan(z.imag()));
}
template <Real T>
PLAIT_FORMULA bool is_infinite(Complex<T> z) {
  return any_of(is_infinite(z.real()), is_infinite(z.imag()));
}

PLAIT_FORMULA float abs(ComplexFloat z) {
  const double squared = double{z.real()} * z.real() + double{z.imag()} * z.imag();
  return is_infinite(z) ? kInfinity<float> : static_cast<float>(std::sqrt(squared));
}
PLAIT_FORMULA double abs(ComplexDouble z) { return std::hypot(z.real(), z.imag()); }

template <class M, Real T>
PLAIT_FORMULA T angle(M m, Complex<T> z) {
  return atan2(m, z.imag(), z.real());
}

PLAIT_FORMULA ComplexDouble sign(ComplexDouble z) {
  const double size = abs(z);
  return size == 0 ? ComplexDouble(0) : ComplexDouble(z.real() / size, z.imag() / size);
}

PLAIT_FORMULA standard::complex<double> to_standard(ComplexDouble z) {
  return {z.real(), z.imag()};
}
PLAIT_FORMULA ComplexDouble from_standard(standard::complex<double> z) {
  return {z.real(), z.imag()};
}

#define PLAIT_STANDARD(name)                                   \
  template <class M>                                           \
  PLAIT_FORMULA ComplexDouble name(M /*m*/, ComplexDouble z) { \
    return from_standard(standard::name(to_standard(z)));      \
  }
PLAIT_STANDARD(exp)
PLAIT_STANDARD(log)
PLAIT_STANDARD(sin)
PLAIT_STANDARD(cos)
PLAIT_STANDARD(tan)
PLAIT_STANDARD(asin)
PLAIT_STANDARD(acos)
PLAIT_STANDARD(atan)
PLAIT_STANDARD(sinh)
PLAIT_STANDARD(cosh)
PLAIT_STANDARD(tanh)
#undef PLAIT_STANDARD

PLAIT_FORMULA ComplexDouble sqrt(ComplexDouble z) {
  return from_standard(standard::sqrt(to_standard(z)));
}

template <class M>
PLAIT_FORMULA ComplexDouble pow(M m, ComplexDouble base, ComplexDouble exponent) {
  if (exponent == ComplexDouble(0)) return 1;
  if (base == ComplexDouble(0) && exponent.real() > 0) return 0;
  return exp(m, times(exponent, log(m, base)));
}

template <class M>
PLAIT_FORMULA ComplexDouble log2(M m, ComplexDouble z) {
  const ComplexDouble ln = log(m, z);
  return {ln.real() * kLog2E, ln.imag() * kLog2E};
}

// Near 0, the next two keep what adding or subtracting 1 would lose.

template <class M>
PLAIT_FORMULA ComplexDouble expm1(M m, ComplexDouble z) {
  const ComplexDouble far = minus(exp(m, z), ComplexDouble(1));
  if (!(abs(z) < 0.5)) return far;
  const double sine = std::sin(z.imag() / 2);
  return {expm1(m, z.real()) * std::cos(z.imag()) - 2 * sine * sine, far.imag()};
}

template <class M>
PLAIT_FORMULA ComplexDouble log1p(M m, ComplexDouble z) {
  const ComplexDouble far = log(m, ComplexDouble(1 + z.real(), z.imag()));
  if (!(abs(z) < 0.5)) return far;
  return {log1p(m, z.real() * (2 + z.real()) + z.imag() * z.imag()) / 2, far.imag()};
}

template <class M>
PLAIT_FORMULA ComplexDouble sigmoid(M m, ComplexDouble z) {
  const ComplexDouble small = exp(m, z.real() < 0 ? z : negated(z));
  return divide(z.real() < 0 ? small : 1, plus(small, ComplexDouble(1)));
}

/// The tolerances are not negative. An infinity is close only to itself.
template <class T>
PLAIT_FORMULA bool is_close(T a, T b, T relative, T absolute) {
  const auto distance = abs(minus(a, b));
  const auto tolerance = abs(absolute) + abs(relative) * abs(b);
  return any_of(a == b, all_of(!is_infinite(distance), distance <= tolerance));
}

}  // namespace plait::detail::math
