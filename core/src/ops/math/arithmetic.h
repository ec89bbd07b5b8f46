#pragma once

// Arithmetic on one element of a compute type, for host and device. Nothing here has undefined
// behaviour: integers wrap, and their division by 0 gives 0.

#include <plait/attributes.h>
#include <plait/convert.h>

#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

// A call that is not inlined would keep a loop from becoming vector code.
#define PLAIT_FORMULA PLAIT_HOST_DEVICE inline __attribute__((always_inline))

namespace plait::detail::math {

/// What the code is compiled for. `kFused`: a multiply-add is one instruction. `kTame`: the caller
/// has found that every input `is_tame`, so the slow way for the others can be left out.
template <bool kFusedArgument, bool kTameArgument = false>
struct Target {
  static constexpr bool kFused = kFusedArgument;
  static constexpr bool kTame = kTameArgument;
};

template <class T>
concept Real = std::floating_point<T>;

template <Real T>
inline constexpr T kInfinity = std::numeric_limits<T>::infinity();
template <Real T>
inline constexpr T kNan = std::numeric_limits<T>::quiet_NaN();
template <class T>
inline constexpr T kLowest = std::numeric_limits<T>::lowest();
template <class T>
inline constexpr T kHighest = std::numeric_limits<T>::max();

/// Unlike && and ||, these never branch.
template <class... Bools>
PLAIT_FORMULA bool all_of(Bools... each) {
  return (each & ...);
}
template <class... Bools>
PLAIT_FORMULA bool any_of(Bools... each) {
  return (each | ...);
}

template <class M, Real T>
PLAIT_FORMULA T mul_add(M /*m*/, T a, T b, T c) {
  return M::kFused ? std::fma(a, b, c) : a * b + c;
}

/// The lowest power comes first.
template <class M, Real T, class... Rest>
PLAIT_FORMULA T polynomial([[maybe_unused]] M m, [[maybe_unused]] T x, T first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return first;
  } else {
    return mul_add(m, polynomial(m, x, rest...), x, first);
  }
}

/// An integer as an unsigned one that is not promoted to `int`; a float itself.
template <class T>
PLAIT_FORMULA auto wrapping(T x) {
  if constexpr (Real<T>) {
    return x;
  } else {
    return static_cast<std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>>(x);
  }
}

template <Arithmetic T>
PLAIT_FORMULA T plus(T a, T b) {
  return static_cast<T>(wrapping(a) + wrapping(b));
}
template <Arithmetic T>
PLAIT_FORMULA T minus(T a, T b) {
  return static_cast<T>(wrapping(a) - wrapping(b));
}
template <Arithmetic T>
PLAIT_FORMULA T times(T a, T b) {
  return static_cast<T>(wrapping(a) * wrapping(b));
}
PLAIT_FORMULA bool plus(bool a, bool b) { return a || b; }
PLAIT_FORMULA bool times(bool a, bool b) { return a && b; }
template <Arithmetic T>
PLAIT_FORMULA T negated(T x) {
  return static_cast<T>(-wrapping(x));
}
template <Real T>
PLAIT_FORMULA T divide(T a, T b) {
  return a / b;
}
template <Real T>
PLAIT_FORMULA T sqrt(T x) {
  return std::sqrt(x);
}

template <Arithmetic T>
PLAIT_FORMULA bool is_nan([[maybe_unused]] T x) {
  if constexpr (Real<T>) return std::isnan(x);
  return false;
}
template <Real T>
PLAIT_FORMULA bool is_infinite(T x) {
  return std::fabs(x) == kInfinity<T>;
}
template <Arithmetic T>
PLAIT_FORMULA bool is_negative([[maybe_unused]] T x) {
  if constexpr (std::is_signed_v<T>) return x < 0;
  return false;
}
/// Unlike `std::signbit`, it becomes vector code.
template <Real T>
PLAIT_FORMULA bool has_sign_bit(T x) {
  return std::copysign(T(1), x) < 0;
}

template <Arithmetic T>
PLAIT_FORMULA T abs(T x) {
  if constexpr (Real<T>) {
    return std::fabs(x);
  } else if constexpr (std::is_signed_v<T>) {
    return x < 0 ? negated(x) : x;
  } else {
    return x;
  }
}
template <Arithmetic T>
PLAIT_FORMULA T sign(T x) {
  return static_cast<T>(int{x > T(0)} - int{is_negative(x)});
}

/// These two give NaN if either is.
template <Arithmetic T>
PLAIT_FORMULA T larger(T a, T b) {
  const T unless_a_is_nan = a > b ? a : b;
  return is_nan(a) ? a : unless_a_is_nan;
}
template <Arithmetic T>
PLAIT_FORMULA T smaller(T a, T b) {
  const T unless_a_is_nan = a < b ? a : b;
  return is_nan(a) ? a : unless_a_is_nan;
}

#define PLAIT_ROUNDING(name, standard) \
  template <Arithmetic T>              \
  PLAIT_FORMULA T name(T x) {          \
    if constexpr (Real<T>)             \
      return std::standard(x);         \
    else                               \
      return x;                        \
  }
PLAIT_ROUNDING(floor, floor)
PLAIT_ROUNDING(ceil, ceil)
PLAIT_ROUNDING(round, rint)
PLAIT_ROUNDING(trunc, trunc)
#undef PLAIT_ROUNDING

template <Arithmetic T>
PLAIT_FORMULA T trunc_divide(T a, T b) {
  if constexpr (Real<T>) {
    return std::trunc(a / b);
  } else {
    const bool negates = is_negative(b) && b == T(-1);  // which could overflow
    const T safe = b == 0 || negates ? 1 : b;
    // float64 divides in vectors, and is precise enough.
    const T quotient = sizeof(T) == 4 ? static_cast<T>(static_cast<double>(a) / safe) : a / safe;
    return b == 0 ? 0 : negates ? negated(a) : quotient;
  }
}

/// Whether float64 holds the quotient's product with `b` exactly, and cannot round it up to a
/// whole.
PLAIT_FORMULA bool has_tame_quotient(float a, float b) {
  return all_of(std::fabs(a) < std::fabs(b) * 0x1p26F, std::fabs(b) < kInfinity<float>);
}

template <class M, Arithmetic T>
PLAIT_FORMULA T fmod(M /*m*/, T a, T b) {
  if constexpr (!Real<T>) {
    return b == 0 ? 0 : minus(a, times(trunc_divide(a, b), b));
  } else {
    if constexpr (sizeof(T) == 4) {
      if (M::kTame || has_tame_quotient(a, b)) {
        return std::copysign(static_cast<T>(a - std::trunc(double{a} / b) * b), a);
      }
    }
    return std::fmod(a, b);
  }
}

/// Whether a quotient that was rounded towards 0, and left `rest`, lies above the true one.
template <Arithmetic T>
PLAIT_FORMULA bool was_rounded_up(T rest, T b) {
  return all_of(rest != 0, is_negative(rest) != is_negative(b));
}

template <class M, Arithmetic T>
PLAIT_FORMULA T remainder(M m, T a, T b) {
  const T rest = fmod(m, a, b);
  const T result = was_rounded_up(rest, b) ? plus(rest, b) : rest;
  if constexpr (Real<T>) {
    return std::copysign(result, b);
  } else {
    return result;
  }
}

template <class M, Arithmetic T>
PLAIT_FORMULA T floor_divide(M m, T a, T b) {
  const T rest = fmod(m, a, b);
  const T excess = was_rounded_up(rest, b) ? 1 : 0;
  if constexpr (Real<T>) {
    // The rounded quotient may be a whole number that the true one falls short of.
    const T whole = std::rint((a - rest) / b) - excess;
    return b == 0 ? a / b : std::copysign(whole, a / b);
  } else {
    return minus(trunc_divide(a, b), excess);
  }
}

template <class M, std::integral T>
PLAIT_FORMULA T pow(M /*m*/, T base, T exponent) {
  if (is_negative(exponent) && abs(base) != 1) return 0;
  T result = 1;
  for (auto left = wrapping(exponent); left != 0; left /= 2, base = times(base, base)) {
    if (left % 2 != 0) result = times(result, base);
  }
  return result;
}

template <std::integral T>
PLAIT_FORMULA T inverted(T x) {
  return static_cast<T>(~x);
}
PLAIT_FORMULA bool inverted(bool x) { return !x; }

template <std::integral T>
PLAIT_FORMULA T shifted_left(T x, T count) {
  constexpr T kLast = 8 * sizeof(T) - 1;
  const auto shifted = static_cast<T>(wrapping(x) << (count & kLast));
  return wrapping(count) > kLast ? 0 : shifted;
}
template <std::integral T>
PLAIT_FORMULA T shifted_right(T x, T count) {
  constexpr T kLast = 8 * sizeof(T) - 1;
  const T shifted = x >> (count & kLast);
  return wrapping(count) <= kLast ? shifted : is_negative(x) ? T(-1) : 0;
}

/// A signed integer that is ordered as `x` is, with -0 equal to 0 and NaN the largest.
template <Arithmetic T>
PLAIT_FORMULA auto sort_key(T x) {
  using Key = std::conditional_t<sizeof(T) == 8, std::int64_t, std::int32_t>;
  if constexpr (Real<T>) {
    const Key size = bit_cast<Key>(std::fabs(x));
    return is_nan(x) ? kHighest<Key> : x < 0 ? -size : size;
  } else {
    return static_cast<Key>(std::is_signed_v<T> ? x : x ^ static_cast<T>(kLowest<Key>));
  }
}

/// `offset` moved to entry `index` of an axis, which may count from the end. If there is no such
/// entry it becomes -1, and stays so.
PLAIT_FORMULA std::int64_t offset_of_entry(std::int64_t index, std::int64_t size,
                                           std::int64_t stride, std::int64_t offset) {
  const std::int64_t entry = index < 0 ? index + size : index;
  const bool exists = all_of(offset >= 0, entry >= 0, entry < size);
  return exists ? plus(offset, times(entry, stride)) : -1;
}

}  // namespace plait::detail::math
