#pragma once

// The C++ types of the dtypes that the language lacks. All are trivial, and usable in CUDA kernels.
// Name them by their aliases, such as `Half`: the templates' arguments are private.

#include <plait/attributes.h>
#include <plait/detail/float_format.h>

#include <cstdint>
#include <iosfwd>
#include <limits>
#include <type_traits>

namespace plait {
namespace detail {

template <class T>
concept Arithmetic = std::is_arithmetic_v<T>;

struct QInt8Tag;
struct QUInt8Tag;
struct QInt32Tag;
struct QUInt4x2Tag;
struct QUInt2x4Tag;
struct Bits1x8Tag;
struct Bits2x4Tag;
struct Bits4x2Tag;
struct Bits8Tag;
struct Bits16Tag;

}  // namespace detail

/// A float of 8 or 16 bits. It is made from any number, rounding once, and computes as a `float`.
template <class F>
struct SmallFloat {
  using Format = F;
  using Bits = typename F::Bits;

  Bits bits;

  SmallFloat() = default;

  template <detail::Arithmetic T>
  PLAIT_HOST_DEVICE constexpr SmallFloat(T value) : bits(detail::encode<F>(value)) {}

  template <class Other>
  PLAIT_HOST_DEVICE constexpr explicit SmallFloat(SmallFloat<Other> other)
      : SmallFloat(static_cast<float>(other)) {}

  PLAIT_HOST_DEVICE static constexpr SmallFloat from_bits(Bits pattern) {
    return detail::bit_cast<SmallFloat>(pattern);
  }

  /// The largest finite value.
  PLAIT_HOST_DEVICE static constexpr SmallFloat max() { return from_bits(F::kMaxFinite); }

  PLAIT_HOST_DEVICE constexpr operator float() const { return detail::widen<float, F>(bits); }

  PLAIT_HOST_DEVICE constexpr SmallFloat& operator+=(float x) { return *this = *this + x; }
  PLAIT_HOST_DEVICE constexpr SmallFloat& operator-=(float x) { return *this = *this - x; }
  PLAIT_HOST_DEVICE constexpr SmallFloat& operator*=(float x) { return *this = *this * x; }
  PLAIT_HOST_DEVICE constexpr SmallFloat& operator/=(float x) { return *this = *this / x; }
};

template <class Char, class Traits, class F>
std::basic_ostream<Char, Traits>& operator<<(std::basic_ostream<Char, Traits>& out,
                                             SmallFloat<F> value) {
  return out << static_cast<float>(value);
}

using Half = SmallFloat<detail::Binary16>;
using BFloat16 = SmallFloat<detail::Brain16>;
using Float8_e5m2 = SmallFloat<detail::E5M2>;
using Float8_e4m3fn = SmallFloat<detail::E4M3Fn>;
using Float8_e5m2fnuz = SmallFloat<detail::E5M2Fnuz>;
using Float8_e4m3fnuz = SmallFloat<detail::E4M3Fnuz>;

/// plait's complex types, and `std::complex`.
template <class T>
concept ComplexElement = sizeof(T) == 2 * sizeof(typename T::value_type) && requires(const T& z) {
  z.real();
  z.imag();
};

/// Has the size and alignment of `std::complex<T>`: it is aligned to one part, not to both.
template <class T>
class ComplexNumber {
 public:
  using value_type = T;

  ComplexNumber() = default;
  PLAIT_HOST_DEVICE constexpr ComplexNumber(T real, T imag = T{}) : real_(real), imag_(imag) {}
  /// For the host; a kernel has `convert`.
  template <ComplexElement Other>
  constexpr ComplexNumber(const Other& z)
      : real_(static_cast<T>(z.real())), imag_(static_cast<T>(z.imag())) {}

  PLAIT_HOST_DEVICE constexpr T real() const { return real_; }
  PLAIT_HOST_DEVICE constexpr T imag() const { return imag_; }

  PLAIT_HOST_DEVICE friend constexpr bool operator==(ComplexNumber a, ComplexNumber b) {
    return a.real_ == b.real_ && a.imag_ == b.imag_;
  }

 private:
  T real_;
  T imag_;
};

using ComplexHalf = ComplexNumber<Half>;
using ComplexFloat = ComplexNumber<float>;
using ComplexDouble = ComplexNumber<double>;

/// An element of a quantized or bits dtype: a code with no numeric meaning of its own. A packed
/// dtype's element is one byte that holds two or four values, the first in the low bits.
template <class Integer, class Tag>
struct RawCode {
  using Code = Integer;

  Code code;

  PLAIT_HOST_DEVICE friend constexpr bool operator==(RawCode a, RawCode b) {
    return a.code == b.code;
  }
};

using QInt8 = RawCode<std::int8_t, detail::QInt8Tag>;
using QUInt8 = RawCode<std::uint8_t, detail::QUInt8Tag>;
using QInt32 = RawCode<std::int32_t, detail::QInt32Tag>;
using QUInt4x2 = RawCode<std::uint8_t, detail::QUInt4x2Tag>;
using QUInt2x4 = RawCode<std::uint8_t, detail::QUInt2x4Tag>;
using Bits1x8 = RawCode<std::uint8_t, detail::Bits1x8Tag>;
using Bits2x4 = RawCode<std::uint8_t, detail::Bits2x4Tag>;
using Bits4x2 = RawCode<std::uint8_t, detail::Bits4x2Tag>;
using Bits8 = RawCode<std::uint8_t, detail::Bits8Tag>;
using Bits16 = RawCode<std::uint16_t, detail::Bits16Tag>;

template <class T>
concept SmallFloatElement = std::is_same_v<T, SmallFloat<typename T::Format>>;

template <class T>
concept FloatingElement = std::is_floating_point_v<T> || SmallFloatElement<T>;

template <class T>
concept CodeElement = sizeof(T) == sizeof(typename T::Code) && requires(const T& c) {
  c.code;
};

}  // namespace plait

/// Where a format has no infinity, `infinity()` is what overflow gives: its largest value, or NaN.
template <class F>
struct std::numeric_limits<plait::SmallFloat<F>> : std::numeric_limits<float> {
 private:
  using T = plait::SmallFloat<F>;

 public:
  static constexpr bool has_infinity = F::kSpecials == plait::detail::Specials::Ieee;
  static constexpr bool has_signaling_NaN = has_infinity;
  static constexpr bool is_iec559 = std::is_same_v<T, plait::Half>;
  static constexpr int digits = F::kMantissaBits + 1;
  static constexpr int min_exponent = 2 - F::kBias;
  static constexpr int max_exponent = (F::kMaxFinite >> F::kMantissaBits) - F::kBias + 1;
  // log10(2) is 0.301.
  static constexpr int digits10 = (digits - 1) * 301 / 1000;
  static constexpr int max_digits10 = 2 + digits * 301 / 1000;
  static constexpr int min_exponent10 = (min_exponent - 1) * 301 / 1000;
  static constexpr int max_exponent10 = max_exponent * 301 / 1000;

  PLAIT_HOST_DEVICE static constexpr T max() { return T::max(); }
  PLAIT_HOST_DEVICE static constexpr T lowest() { return T::from_bits(F::kSign | F::kMaxFinite); }
  PLAIT_HOST_DEVICE static constexpr T min() { return T::from_bits(F::kMantissa + 1); }
  PLAIT_HOST_DEVICE static constexpr T denorm_min() { return T::from_bits(1); }
  PLAIT_HOST_DEVICE static constexpr T epsilon() { return 1.0F / (F::kMantissa + 1); }
  PLAIT_HOST_DEVICE static constexpr T round_error() { return 0.5F; }
  PLAIT_HOST_DEVICE static constexpr T infinity() { return T::from_bits(F::kOverflow); }
  PLAIT_HOST_DEVICE static constexpr T quiet_NaN() { return T::from_bits(F::kNan); }
  PLAIT_HOST_DEVICE static constexpr T signaling_NaN() {
    return T::from_bits(has_infinity ? F::kTopExponent + 1 : F::kNan);
  }
};
