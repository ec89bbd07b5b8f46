#pragma once

// The floating-point formats and the conversions between them, defined once, in bits, for host and
// device. The only floating-point arithmetic here is exact and on normal numbers, so neither the
// rounding mode nor flush-to-zero changes a result.

#include <plait/attributes.h>

#include <cstdint>
#include <type_traits>

namespace plait::detail {

enum class Specials {
  Ieee,          // the top exponent holds infinity and the NaNs
  FiniteOnly,    // "fn": no infinity; all ones is NaN; overflow saturates
  UnsignedZero,  // "fnuz": no infinity; the pattern of -0 is the one NaN, and overflow gives it
};

template <class B, int MantissaBits, int Bias, Specials S>
struct FloatFormat {
  using Bits = B;
  static constexpr int kMantissaBits = MantissaBits;
  static constexpr int kBias = Bias;
  static constexpr Specials kSpecials = S;

  static constexpr B kSign = B{1} << (8 * sizeof(B) - 1);
  static constexpr B kMagnitude = kSign - 1;
  static constexpr B kMantissa = (B{1} << MantissaBits) - 1;
  static constexpr B kTopExponent = kMagnitude - kMantissa;
  static constexpr B kMaxFinite = S == Specials::Ieee         ? kTopExponent - 1
                                  : S == Specials::FiniteOnly ? kMagnitude - 1
                                                              : kMagnitude;
  static constexpr B kNan = S == Specials::Ieee         ? kTopExponent + (kMantissa + 1) / 2
                            : S == Specials::FiniteOnly ? kMagnitude
                                                        : kSign;
  /// What a magnitude too large for the format becomes.
  static constexpr B kOverflow = S == Specials::FiniteOnly ? kMaxFinite : kMaxFinite + 1;

  PLAIT_HOST_DEVICE static constexpr bool is_nan(B bits) {
    if (S == Specials::UnsignedZero) return bits == kSign;
    return (bits & kMagnitude) > (S == Specials::Ieee ? kTopExponent : kMaxFinite);
  }
};

using Binary64 = FloatFormat<std::uint64_t, 52, 1023, Specials::Ieee>;
using Binary32 = FloatFormat<std::uint32_t, 23, 127, Specials::Ieee>;
using Binary16 = FloatFormat<std::uint16_t, 10, 15, Specials::Ieee>;
using Brain16 = FloatFormat<std::uint16_t, 7, 127, Specials::Ieee>;
using E5M2 = FloatFormat<std::uint8_t, 2, 15, Specials::Ieee>;
using E4M3Fn = FloatFormat<std::uint8_t, 3, 7, Specials::FiniteOnly>;
using E5M2Fnuz = FloatFormat<std::uint8_t, 2, 16, Specials::UnsignedZero>;
using E4M3Fnuz = FloatFormat<std::uint8_t, 3, 8, Specials::UnsignedZero>;

template <class Native>
using NativeFormat = std::conditional_t<sizeof(Native) == 4, Binary32, Binary64>;

template <class To, class From>
PLAIT_HOST_DEVICE constexpr To bit_cast(const From& from) {
  return __builtin_bit_cast(To, from);
}

/// `value / 2^shift` to the nearest integer, ties to even. `value` must leave room for the half.
template <class U>
PLAIT_HOST_DEVICE constexpr U shift_right_to_even(U value, int shift) {
  return (value + ((U{1} << (shift - 1)) - 1) + ((value >> shift) & 1)) >> shift;
}

/// Rounds a float or double, once, to the narrower format `To`.
template <class To, class Native>
PLAIT_HOST_DEVICE constexpr typename To::Bits narrow(Native native) {
  using From = NativeFormat<Native>;
  using U = typename From::Bits;
  using Bits = typename To::Bits;
  constexpr int kRebias = From::kBias - To::kBias;

  const U bits = bit_cast<U>(native);
  const U sign = (bits & From::kSign) != 0 ? U{To::kSign} : U{0};
  if (From::is_nan(bits)) return static_cast<Bits>(sign | To::kNan);

  const U magnitude = bits & From::kMagnitude;
  const int exponent = static_cast<int>(magnitude >> From::kMantissaBits);
  U value = magnitude - (static_cast<U>(kRebias) << From::kMantissaBits);
  int shift = From::kMantissaBits - To::kMantissaBits;
  if (kRebias != 0 && exponent <= kRebias) {  // subnormal in `To`
    constexpr int kAllLost = From::kMantissaBits + 2;
    value = (magnitude & From::kMantissa) | (From::kMantissa + 1);
    shift += kRebias + 1 - exponent;
    if (shift > kAllLost) shift = kAllLost;
  }
  U code = shift_right_to_even(value, shift);
  if (code > To::kMaxFinite) code = To::kOverflow;
  if (To::kSpecials == Specials::UnsignedZero && code == 0) return 0;
  return static_cast<Bits>(sign | code);
}

/// The exact value of `bits`, in format `From`, as a wider float or double.
template <class Native, class From>
PLAIT_HOST_DEVICE constexpr Native widen(typename From::Bits bits) {
  using To = NativeFormat<Native>;
  using U = typename To::Bits;
  constexpr int kRebias = To::kBias - From::kBias;
  constexpr int kShift = To::kMantissaBits - From::kMantissaBits;

  if constexpr (kRebias == 0) {
    return bit_cast<Native>(static_cast<U>(U{bits} << kShift));
  } else {
    const U magnitude = bits & From::kMagnitude;
    U wide = (magnitude << kShift) + (static_cast<U>(kRebias) << To::kMantissaBits);
    if (From::is_nan(bits)) {
      wide = To::kNan;
    } else if (magnitude > From::kMaxFinite) {
      wide = To::kTopExponent;
    } else if (magnitude <= From::kMantissa) {
      constexpr U kUnit = static_cast<U>(kRebias + 1 - From::kMantissaBits) << To::kMantissaBits;
      const auto units = static_cast<Native>(static_cast<std::int32_t>(magnitude));
      wide = bit_cast<U>(units * bit_cast<Native>(kUnit));
    }
    return bit_cast<Native>((bits & From::kSign) != 0 ? wide | To::kSign : wide);
  }
}

/// An integer as a double. Past 2^53 it is rounded to nearest even; or, with `ToOdd`, the lost bits
/// leave a trace, so that rounding the result to 24 bits or fewer is as good as rounding once.
template <bool ToOdd, class Int>
PLAIT_HOST_DEVICE constexpr double integer_to_double(Int value) {
  if constexpr (sizeof(Int) < 8) {
    return static_cast<double>(static_cast<std::int64_t>(value));
  } else {
    constexpr int kExtra = 11;  // 64 bits less a double's 53
    const auto raw = static_cast<std::uint64_t>(value);
    const bool negative = std::is_signed_v<Int> && (raw >> 63) != 0;
    const std::uint64_t magnitude = negative ? 0 - raw : raw;
    if ((magnitude >> 53) == 0) return static_cast<double>(static_cast<std::int64_t>(value));

    int shift = kExtra;
    std::uint64_t kept = magnitude >> kExtra;
    if constexpr (ToOdd) {
      kept |= (kept << kExtra) != magnitude ? 1 : 0;
    } else {
      for (shift = 1; (magnitude >> shift >> 53) != 0;) ++shift;
      const std::uint64_t even_part = magnitude >> (shift + 1) << (shift + 1);
      kept = (even_part >> shift) + shift_right_to_even(magnitude - even_part, shift);
    }
    const double result = static_cast<double>(static_cast<std::int64_t>(kept)) * (1 << shift);
    return negative ? -result : result;
  }
}

/// Rounds any built-in number, once, to the format `To`, which is narrower than a double.
template <class To, class T>
PLAIT_HOST_DEVICE constexpr typename To::Bits encode(T value) {
  if constexpr (std::is_same_v<T, float>) {
    return narrow<To>(value);
  } else if constexpr (std::is_floating_point_v<T>) {
    return narrow<To>(static_cast<double>(value));
  } else if constexpr (sizeof(T) <= 2) {
    return narrow<To>(static_cast<float>(value));
  } else {
    return narrow<To>(integer_to_double<true>(value));
  }
}

}  // namespace plait::detail
