#pragma once

// Elements that follow from their position alone: sequences, and random numbers.

#include "core/src/ops/math/trigonometry.h"
#include "core/src/ops/plan.h"

namespace plait::detail::math {

struct RandomBits {
  std::uint32_t words[4];

  PLAIT_FORMULA std::uint64_t wide(int half) const {
    return std::uint64_t{words[2 * half]} << 32 | words[2 * half + 1];
  }
};

/// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), with the counter's upper half 0.
struct Philox {
  static constexpr std::uint32_t kRounds = 10;
  static constexpr std::uint64_t kFirstFactor = 0xD2511F53;
  static constexpr std::uint64_t kSecondFactor = 0xCD9E8D57;

  PLAIT_FORMULA std::uint32_t first_key(std::uint32_t round) const {
    return low(seed) + round * 0x9E3779B9;
  }
  PLAIT_FORMULA std::uint32_t second_key(std::uint32_t round) const {
    return high(seed) + round * 0xBB67AE85;
  }

  PLAIT_FORMULA RandomBits operator()(std::uint64_t counter) const {
    RandomBits bits = {{low(counter), high(counter), 0, 0}};
    for (std::uint32_t round = 0; round < kRounds; ++round) {
      const std::uint64_t first = kFirstFactor * bits.words[0];
      const std::uint64_t second = kSecondFactor * bits.words[2];
      bits = {{high(second) ^ bits.words[1] ^ first_key(round), low(second),
               high(first) ^ bits.words[3] ^ second_key(round), low(first)}};
    }
    return bits;
  }

  static PLAIT_FORMULA std::uint32_t low(std::uint64_t x) { return static_cast<std::uint32_t>(x); }
  static PLAIT_FORMULA std::uint32_t high(std::uint64_t x) { return low(x >> 32); }

  std::uint64_t seed;
};

template <Generated kKind>
inline constexpr bool kIsRandom = kKind != Generated::Integers&& kKind != Generated::Floats;

/// In [0, 1), from the top `digits` of one half of the bits.
template <Real T>
PLAIT_FORMULA T uniform(const RandomBits& bits, int half, int digits) {
  if constexpr (sizeof(T) == 4) {
    const std::uint32_t kept = bits.words[2 * half] & ~0U << (32 - digits);
    return static_cast<float>(static_cast<std::int32_t>(kept / 2)) * 0x1p-31F;
  } else {
    return static_cast<double>(
               static_cast<std::int64_t>(bits.wide(half) >> (64 - digits) << (53 - digits))) *
           0x1p-53;
  }
}

/// Exponentially distributed. It is never 0 or infinite.
template <Real T, class M>
PLAIT_FORMULA T exponential(M m, const RandomBits& bits) {
  constexpr int kDigits = NativeFormat<T>::kMantissaBits;
  const T u = uniform<T>(bits, 0, kDigits);
  const auto [twos, rest] =
      split_logarithm<kLogarithmTerms<T>>(m, u + T(1) / T(std::uint64_t{2} << kDigits));
  return -mul_add(m, twos, T(1 / kLog2E), rest);
}

/// Element `i` of what `plan` makes, whose type is `T`. `bits` are those of the counter
/// `plan.counter + i`.
template <Generated kKind, class T, class M>
PLAIT_FORMULA T generated([[maybe_unused]] M m, const GeneratePlan& plan, std::int64_t i,
                          [[maybe_unused]] const RandomBits& bits) {
  [[maybe_unused]] const auto place = static_cast<std::uint64_t>(i);
  if constexpr (kKind == Generated::Integers) {
    return static_cast<T>(plan.first + place * plan.stride);
  } else if constexpr (kKind == Generated::Floats) {
    const bool from_start = i < plan.counted_from_start;
    const auto steps = static_cast<double>(from_start ? i : i - (plan.count - 1));
    return (from_start ? plan.start : plan.end) + steps * plan.step;
  } else {
    if constexpr (kKind == Generated::Uniform) {
      return uniform<T>(bits, 0, plan.digits);
    } else if constexpr (kKind == Generated::Exponential) {
      return exponential<T>(m, bits);
    } else if constexpr (kKind == Generated::Normal) {  // Box and Muller's method
      // Half a circle gives every sine.
      const T x = (2 * uniform<T>(bits, 1, NativeFormat<T>::kMantissaBits + 1) - 1) * T(kHalfPi);
      const T sine = x * factorial_series < 1, 2, sizeof(T) == 4 ? 7 : 11 > (m, -x * x);
      return std::sqrt(2 * exponential<T>(m, bits)) * sine;
    } else if constexpr (kKind == Generated::UniformIntegers) {
      // The top of a product with all 128 bits, which leaves a bias below 2^-64.
      __extension__ using Wide = unsigned __int128;
      const Wide scaled =
          Wide{bits.wide(0)} * plan.stride + (Wide{bits.wide(1)} * plan.stride >> 64);
      return static_cast<T>(plan.first + static_cast<std::uint64_t>(scaled >> 64));
    } else {
      const double* const sums = plan.running_sums + i / plan.samples * plan.categories;
      const double total = sums[plan.categories - 1];
      const double drawn = uniform<double>(bits, 0, 53) * total;
      std::int64_t first = 0;  // of the sums that are above it, or else complete
      for (std::int64_t last = plan.categories - 1; first < last;) {
        const std::int64_t middle = first + (last - first) / 2;
        if (sums[middle] > drawn || sums[middle] == total) {
          last = middle;
        } else {
          first = middle + 1;
        }
      }
      return first;
    }
  }
}

/// Returns `visitor.operator()<kKind, T>()` for a plan.
template <class Visitor>
auto with_generated(const GeneratePlan& plan, const Visitor& visitor) {
  const auto in_floats = [&]<Generated kKind>() {
    return plan.type == kFloat64 ? visitor.template operator()<kKind, double>()
                                 : visitor.template operator()<kKind, float>();
  };
  switch (plan.kind) {
    case Generated::Integers:
      return plan.type == kUInt64
                 ? visitor.template operator()<Generated::Integers, std::uint64_t>()
                 : visitor.template operator()<Generated::Integers, std::int64_t>();
    case Generated::Floats:
      return visitor.template operator()<Generated::Floats, double>();
    case Generated::Uniform:
      return in_floats.template operator()<Generated::Uniform>();
    case Generated::Exponential:
      return in_floats.template operator()<Generated::Exponential>();
    case Generated::Normal:
      return in_floats.template operator()<Generated::Normal>();
    case Generated::UniformIntegers:
      return visitor.template operator()<Generated::UniformIntegers, std::int64_t>();
    case Generated::Categorical:
      return visitor.template operator()<Generated::Categorical, std::int64_t>();
  }
  __builtin_unreachable();
}

}  // namespace plait::detail::math
