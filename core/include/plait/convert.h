#pragma once

#include <plait/attributes.h>
#include <plait/detail/float_format.h>
#include <plait/element_types.h>

#include <cstdint>
#include <type_traits>

namespace plait {
namespace detail {

template <class Int>
inline constexpr Int kIntMax = static_cast<Int>(~std::uint64_t{0} >>
                                                (64 - 8 * sizeof(Int) + std::is_signed_v<Int>));
template <class Int>
inline constexpr Int kIntMin = static_cast<Int>(~kIntMax<Int>);

template <class Int, class Native>
PLAIT_HOST_DEVICE constexpr Int saturate(Native value) {
  using Format = NativeFormat<Native>;
  // The maximum itself may have no exact float; the power of two after it has.
  constexpr Native kPastMax = static_cast<Native>(Int{kIntMax<Int> / 2 + 1}) * 2;
  if (Format::is_nan(bit_cast<typename Format::Bits>(value))) return 0;
  if (value >= kPastMax) return kIntMax<Int>;
  if (value <= static_cast<Native>(kIntMin<Int>)) return kIntMin<Int>;
  return static_cast<Int>(value);
}

}  // namespace detail

/// Converts one element exactly as `copy_` does, on the host or in a kernel: floats round once to
/// nearest even, floats saturate to integers (NaN gives 0), integers wrap, and a complex number
/// gives its real part. The rounding mode and flush-to-zero have no effect.
template <class To, class From>
PLAIT_HOST_DEVICE constexpr To convert(From from) {
  if constexpr (std::is_same_v<To, From>) {
    return from;
  } else if constexpr (CodeElement<To> || CodeElement<From>) {
    static_assert(std::is_same_v<To, From>, "quantized and bits elements do not convert");
  } else if constexpr (ComplexElement<To>) {
    using Part = typename To::value_type;
    if constexpr (ComplexElement<From>) {
      return To(convert<Part>(from.real()), convert<Part>(from.imag()));
    } else {
      return To(convert<Part>(from), Part{});
    }
  } else if constexpr (ComplexElement<From>) {
    if constexpr (std::is_same_v<To, bool>) {
      return convert<bool>(from.real()) || convert<bool>(from.imag());
    } else {
      return convert<To>(from.real());
    }
  } else if constexpr (SmallFloatElement<From>) {
    return convert<To>(static_cast<float>(from));
  } else if constexpr (SmallFloatElement<To>) {
    return To(from);
  } else if constexpr (std::is_floating_point_v<From>) {
    using Format = detail::NativeFormat<From>;
    using Bits = typename Format::Bits;
    if constexpr (std::is_same_v<To, bool>) {
      return (detail::bit_cast<Bits>(from) & Format::kMagnitude) != 0;
    } else if constexpr (std::is_integral_v<To>) {
      return detail::saturate<To>(from);
    } else if constexpr (std::is_same_v<To, double>) {
      return detail::widen<double, Format>(detail::bit_cast<Bits>(from));
    } else {
      return detail::bit_cast<float>(detail::narrow<detail::Binary32>(from));
    }
  } else if constexpr (std::is_same_v<To, double>) {
    return detail::integer_to_double<false>(from);
  } else if constexpr (std::is_same_v<To, float> && sizeof(From) > 2) {
    return convert<float>(detail::integer_to_double<true>(from));
  } else {
    return static_cast<To>(from);
  }
}

}  // namespace plait
