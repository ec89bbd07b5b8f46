#include <plait/dispatch.h>
#include <plait/scalar.h>

#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <ostream>
#include <utility>

#include "core/src/base/message.h"

namespace plait {
namespace {

using detail::fail;

/// Whether `value` lies between the ends of `Int`'s range, both included.
template <class Int, class Held>
bool fits(Held value) {
  using Limits = std::numeric_limits<Int>;
  if constexpr (std::is_integral_v<Held>) {
    return std::in_range<Int>(value);
  } else {
    // A 64-bit maximum is no double, and becomes the power of two above it.
    constexpr auto kMax = static_cast<double>(Limits::max());
    const bool below_zero = std::signbit(value) && convert<bool>(value);
    const bool above_min = Limits::is_signed ? value >= Limits::min() : !below_zero;
    return above_min && (sizeof(Int) < 8 ? value <= kMax : value < kMax);
  }
}

template <class T, class Held>
T checked_convert(const char* operation, ScalarType dtype, Held value) {
  if constexpr (CodeElement<T>) {
    if constexpr (std::is_integral_v<Held>) {
      return {checked_convert<typename T::Code>(operation, dtype, value)};
    } else {
      fail(ErrorCode::InvalidArgument, operation, dtype, " holds raw codes; give an integer, not ",
           Scalar(value));
    }
  } else if constexpr (ComplexElement<Held> && !ComplexElement<T> && !std::is_same_v<T, bool>) {
    if (convert<bool>(value.imag())) {
      fail(ErrorCode::InvalidArgument, operation, dtype, " would lose the imaginary part of ",
           Scalar(value));
    }
    return checked_convert<T>(operation, dtype, value.real());
  } else {
    if constexpr (detail::Integer<T>) {
      if (!fits<T>(value)) {
        fail(ErrorCode::OutOfRange, operation, Scalar(value), " is outside the range of ", dtype,
             ", ", std::numeric_limits<T>::min(), " to ", std::numeric_limits<T>::max());
      }
    }
    return convert<T>(value);
  }
}

/// `==`, but in bits: under flush-to-zero the processor takes a subnormal for 0.
bool same(double a, double b) {
  const bool identical = std::bit_cast<std::uint64_t>(a) == std::bit_cast<std::uint64_t>(b);
  return identical ? !std::isnan(a) : !convert<bool>(a) && !convert<bool>(b);
}

std::string shortest_text(double value) {
  char text[32];
  return {text, std::to_chars(text, text + sizeof(text), value).ptr};
}

}  // namespace

Scalar Scalar::load(ScalarType dtype, const void* address) {
  if (dtype == kBool) return *static_cast<const unsigned char*>(address) != 0;
  return dispatch(dtype, [&]<class T>() -> Scalar {
    T element;
    std::memcpy(&element, address, sizeof(T));
    return element;
  });
}

void Scalar::store(ScalarType dtype, void* address, const char* operation) const {
  const auto store_held = [&](auto held) {
    dispatch(dtype, [&]<class T>() {
      const T element = checked_convert<T>(operation, dtype, held);
      std::memcpy(address, &element, sizeof(T));
    });
  };
  if (dtype_ == kFloat64) {
    store_held(value_.parts[0]);
  } else if (dtype_ == kComplex128) {
    store_held(ComplexDouble(value_.parts[0], value_.parts[1]));
  } else if (dtype_ == kUInt64) {
    store_held(value_.integer);
  } else {
    store_held(static_cast<std::int64_t>(value_.integer));
  }
}

bool operator==(const Scalar& a, const Scalar& b) {
  const auto holds_integer = [](const Scalar& s) {
    return s.dtype_ != kFloat64 && s.dtype_ != kComplex128;
  };
  const auto negative = [](const Scalar& s) {
    return s.dtype_ == kInt64 && static_cast<std::int64_t>(s.value_.integer) < 0;
  };
  if (!holds_integer(a) && !holds_integer(b)) {
    return same(a.value_.parts[0], b.value_.parts[0]) && same(a.value_.parts[1], b.value_.parts[1]);
  }
  if (!holds_integer(a)) return b == a;
  if (holds_integer(b)) return a.value_.integer == b.value_.integer && negative(a) == negative(b);

  const double real = b.value_.parts[0];
  if (!same(b.value_.parts[1], 0) || !same(std::trunc(real), real)) return false;
  if (fits<std::int64_t>(real)) return a == Scalar(static_cast<std::int64_t>(real));
  return fits<std::uint64_t>(real) && a == Scalar(static_cast<std::uint64_t>(real));
}

std::string to_string(const Scalar& value) {
  const ScalarType held = value.scalar_type();
  if (held == kBool) return value.to<bool>() ? "true" : "false";
  if (held == kInt64) return std::to_string(value.to<std::int64_t>());
  if (held == kUInt64) return std::to_string(value.to<std::uint64_t>());
  const auto z = value.to<ComplexDouble>();
  if (held == kFloat64) return shortest_text(z.real());
  return shortest_text(z.real()) + (std::signbit(z.imag()) ? "" : "+") + shortest_text(z.imag()) +
         "j";
}

std::ostream& operator<<(std::ostream& out, const Scalar& value) { return out << to_string(value); }

}  // namespace plait
