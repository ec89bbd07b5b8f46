// Floats of one format are in the order of their bits, so the values that overflow are one range of
// integers. Finding it takes a search per tensor; counting in it is a loop that vectorises.

#include "core/src/io/convert/overflow.h"

#include <plait/convert.h>
#include <plait/dispatch.h>

#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

namespace plait::detail::conversion {
namespace {

template <class T>
using BitsOf = std::conditional_t<
    sizeof(T) == 1, std::uint8_t,
    std::conditional_t<sizeof(T) == 2, std::uint16_t,
                       std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>>;

/// A floating dtype, seen through the bits of its positive values.
struct Format {
  double (*value)(std::uint64_t bits);
  std::uint64_t largest;
  bool has_infinity;
};

Format format_of(ScalarType dtype) {
  return dispatch_floating(dtype, []<class T>() {
    using Limits = std::conditional_t<std::is_floating_point_v<T>, std::numeric_limits<T>, T>;
    const auto value = [](std::uint64_t bits) {
      return plait::convert<double>(std::bit_cast<T>(static_cast<BitsOf<T>>(bits)));
    };
    const T infinity = plait::convert<T>(std::numeric_limits<double>::infinity());
    return Format{value, std::bit_cast<BitsOf<T>>(Limits::max()),
                  std::isinf(plait::convert<double>(infinity))};
  });
}

/// The smallest magnitude of `from` that overflows `to`; one past its largest if there is none.
std::uint64_t first_overflow(const Format& from, const Format& to) {
  const double largest = to.value(to.largest);
  const double midpoint = largest + (largest - to.value(to.largest - 1)) / 2;
  const bool tie_rounds_up = to.largest % 2 == 1;
  std::uint64_t low = 0;
  for (std::uint64_t high = from.largest + 1; low < high;) {
    const std::uint64_t middle = low + (high - low) / 2;
    const double value = from.value(middle);
    if (value > midpoint || (tie_rounds_up && value == midpoint)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

template <class Bits>
std::int64_t count_magnitudes(const Bits* bits, std::int64_t count, Bits first, Bits end) {
  // Blocks let the tally be as narrow as the elements, which keeps every vector lane in use.
  constexpr std::int64_t kBlock = 128;
  constexpr Bits kMagnitude = std::numeric_limits<Bits>::max() >> 1;
  const auto width = static_cast<Bits>(end - first);
  const auto inside = [&](Bits x) { return static_cast<Bits>((x & kMagnitude) - first) < width; };
  std::int64_t total = 0;
  std::int64_t i = 0;
  for (; i + kBlock <= count; i += kBlock) {
    Bits tally = 0;
    for (std::int64_t j = 0; j < kBlock; ++j) tally += inside(bits[i + j]);
    total += static_cast<std::int64_t>(tally);
  }
  for (; i < count; ++i) total += inside(bits[i]);
  return total;
}

}  // namespace

std::int64_t count_overflows(const Tensor& values, ScalarType dtype) {
  const Format from = format_of(values.scalar_type());
  const Format to = format_of(dtype);
  const std::uint64_t first = first_overflow(from, to);
  const std::uint64_t end = from.largest + (from.has_infinity && !to.has_infinity ? 2 : 1);
  if (first == end) return 0;
  return dispatch_floating(values.scalar_type(), [&]<class T>() {
    using Bits = BitsOf<T>;
    return count_magnitudes(static_cast<const Bits*>(values.data_ptr()), values.numel(),
                            static_cast<Bits>(first), static_cast<Bits>(end));
  });
}

bool can_overflow(ScalarType from, ScalarType to) {
  const Format format = format_of(from);
  return first_overflow(format, format_of(to)) <= format.largest;
}

}  // namespace plait::detail::conversion
