// Conversions as plain loops, written so that the compiler vectorises them for the instruction set
// at hand. They use the hardware's rounding, which is right in the default floating-point
// environment. Included once per instruction set.

#if defined(PLAIT_CAST_LOOPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_CAST_LOOPS_INL_H
#undef PLAIT_CAST_LOOPS_INL_H
#else
#define PLAIT_CAST_LOOPS_INL_H
#endif

#include <hwy/highway.h>
#include <plait/convert.h>
#include <plait/dims.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <limits>

#include "cpu/copy/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

/// The type to read a `T` as: a bool may be any byte.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;

template <class To, class From, To (*kConvert)(From)>
HWY_NOINLINE void cast_elements(std::byte* HWY_RESTRICT dst, const std::byte* HWY_RESTRICT src,
                                std::int64_t count) {
  auto* to = reinterpret_cast<To*>(dst);
  const auto* from = reinterpret_cast<const Stored<From>*>(src);
  for (std::int64_t i = 0; i < count; ++i) to[i] = kConvert(static_cast<From>(from[i]));
}

/// As `convert`.
template <class To, class From>
HWY_INLINE To convert_natively(From value) {
  if constexpr (!std::is_arithmetic_v<To> || !std::is_arithmetic_v<From>) {
    return convert<To>(value);
  } else if constexpr (std::is_floating_point_v<From> && detail::Integer<To>) {
    using Limits = std::numeric_limits<To>;
    constexpr From kPastMax = static_cast<From>(To{Limits::max() / 2 + 1}) * 2;
    const bool fits = value >= static_cast<From>(Limits::min()) && value < kPastMax;
    return HWY_LIKELY(fits) ? static_cast<To>(value) : convert<To>(value);
  } else {
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse)
  }
}

/// The bits of a double below its first 13, which are two more than float16 has.
inline constexpr std::uint64_t kLostInRoundingToOdd = (std::uint64_t{1} << 40) - 1;

/// Keeps at least 13 significant bits, of which the last is set if any were lost. float32 holds
/// that exactly, but for values that every narrower float takes to 0 or infinity.
template <class From>
HWY_INLINE float round_to_odd(From from) {
  const auto to_odd = [](auto bits, auto lost) { return (bits | ((bits & lost) + lost)) & ~lost; };
  if constexpr (std::is_same_v<From, std::int32_t>) {
    const bool exact = static_cast<std::uint32_t>(from) + (1U << 24) < (1U << 25);
    return static_cast<float>(to_odd(from, exact ? 0 : 0xff));
  } else {
    double value = 0;
    if constexpr (std::is_integral_v<From>) {
      value = detail::integer_to_double<true>(from);
    } else {
      value = from;
    }
    return static_cast<float>(
        std::bit_cast<double>(to_odd(std::bit_cast<std::uint64_t>(value), kLostInRoundingToOdd)));
  }
}

/// Vectors convert floats to and from int32 only, but wider integers mostly hold values that fit
/// one. This tries each block that way, with `kFromInt32`, and redoes it if any did not fit.
template <class To, class From, To (*kConvert)(From), To (*kFromInt32)(std::int32_t)>
void cast_through_int32(std::byte* HWY_RESTRICT dst, const std::byte* HWY_RESTRICT src,
                        std::int64_t count) {
  using Flag = hwy::UnsignedFromSize<sizeof(From)>;
  constexpr bool kSigned = std::is_signed_v<To> && std::is_signed_v<From>;
  constexpr std::int64_t kBlock = 256;
  auto* to = reinterpret_cast<To*>(dst);
  const auto* from = reinterpret_cast<const From*>(src);
  const auto narrowed = [](From value, Flag& misfits) HWY_ATTR {
    if constexpr (std::is_integral_v<From>) {
      misfits |= (static_cast<Flag>(value) + (kSigned ? Flag{1} << 31 : 0)) >> (kSigned ? 32 : 31);
      return static_cast<std::int32_t>(value);
    } else {
      const From low = kSigned ? value : (value < 0 ? 0 : value);
      const bool fits = std::abs(low) < From{0x1p31};
      misfits |= fits ? 0 : ~Flag{0};
      return static_cast<std::int32_t>(fits ? low : 0);
    }
  };
  for (std::int64_t first = 0; first < count; first += kBlock) {
    const std::int64_t end = std::min(first + kBlock, count);
    Flag misfits = 0;
    narrowed(from[first], misfits);  // large values tend to come together
    if (misfits == 0) {
      for (std::int64_t i = first; i < end; ++i) to[i] = kFromInt32(narrowed(from[i], misfits));
    }
    if (misfits != 0) {
      cast_elements<To, From, kConvert>(reinterpret_cast<std::byte*>(to + first),
                                        reinterpret_cast<const std::byte*>(from + first),
                                        end - first);
    }
  }
}

template <class To>
HWY_INLINE To from_bool_byte(std::uint8_t byte) {
  return static_cast<To>(std::int32_t{std::min<std::uint8_t>(byte, 1)});
}

/// The loop for two of bool, the integers, float32 and float64.
template <class To, class From>
constexpr CastKernel arithmetic_loop() {
  // Integers wrap, so the result's bits do not depend on its sign.
  constexpr bool kWraps = std::is_integral_v<From> && detail::Integer<To>;
  using Out = std::conditional_t<kWraps, hwy::UnsignedFromSize<sizeof(To)>, To>;
  using Int = std::conditional_t<std::is_integral_v<To>, To, From>;
  constexpr bool kMixed = std::is_integral_v<To> != std::is_integral_v<From>;
  if constexpr (std::is_same_v<From, bool>) {
    return cast_elements<Out, std::uint8_t, from_bool_byte<Out>>;
  } else if constexpr (kMixed && std::numeric_limits<Int>::digits > 31) {
    return cast_through_int32<To, From, convert_natively<To, From>,
                              convert_natively<To, std::int32_t>>;
  } else {
    return cast_elements<Out, From, convert_natively<Out, From>>;
  }
}

template <class From>
constexpr CastKernel round_to_odd_loop() {
  if constexpr (std::is_integral_v<From> && std::numeric_limits<From>::digits > 31) {
    return cast_through_int32<float, From, round_to_odd<From>, round_to_odd<std::int32_t>>;
  } else {
    return cast_elements<float, From, round_to_odd<From>>;
  }
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
