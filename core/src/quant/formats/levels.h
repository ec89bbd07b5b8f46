#pragma once

// Blocks whose four-bit codes pick from 16 unevenly spaced levels.

#include "core/src/quant/formats/format.h"

namespace plait::detail::formats {

struct IQ4_NL : BlockFormat {
  static constexpr int kBytes = 18;
  static constexpr bool kHasLevels = true;

  PLAIT_HOST_DEVICE static constexpr Field code(int i) { return {nibble_of_32(2, i), {}, 128}; }
  PLAIT_HOST_DEVICE static constexpr int level(int bits) {
    return 128 ^
           byte_at<-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113>(bits);
  }
};

struct IQ4_XS : IQ4_NL {
  static constexpr int kValues = 256;
  static constexpr int kBytes = 136;

  PLAIT_HOST_DEVICE static constexpr Field code(int i) {
    return {nibble_of_32(8 + i / 32 * 16, i), {}, 128};
  }
  PLAIT_HOST_DEVICE static constexpr Field group_scale(int g) {
    return {{4 + g / 2, g % 2 * 4, 4}, {2 + g / 4, g % 4 * 2, 2}, 32};
  }
};

/// The levels are twice the values of a float of two exponent bits and one of mantissa.
struct MXFP4 : BlockFormat {
  static constexpr int kBytes = 17;
  static constexpr bool kScaleIsExponent = true;
  static constexpr bool kHasLevels = true;

  PLAIT_HOST_DEVICE static constexpr Field code(int i) { return {nibble_of_32(1, i), {}, 12}; }
  PLAIT_HOST_DEVICE static constexpr int level(int bits) {
    return (12 + byte_at<0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12>(bits)) % 256;
  }
};

}  // namespace plait::detail::formats
