#pragma once

// Blocks of 32 evenly spaced values.

#include "core/src/quant/formats/format.h"

namespace plait::detail::formats {

struct Q4_0 : BlockFormat {
  static constexpr int kBytes = 18;

  PLAIT_HOST_DEVICE static constexpr Field code(int i) { return {nibble_of_32(2, i), {}, 8}; }
};

struct Q4_1 : BlockFormat {
  static constexpr int kBytes = 20;
  static constexpr int kMinAt = 2;

  PLAIT_HOST_DEVICE static constexpr Field code(int i) { return {nibble_of_32(4, i)}; }
};

struct Q5_0 : BlockFormat {
  static constexpr int kBytes = 22;
  static constexpr int kBitPlaneAt = 2;

  PLAIT_HOST_DEVICE static constexpr Field code(int i) {
    return {nibble_of_32(6, i), {kBitPlaneAt + i / 8, i % 8, 1}, 16};
  }
};

struct Q5_1 : BlockFormat {
  static constexpr int kBytes = 24;
  static constexpr int kMinAt = 2;
  static constexpr int kBitPlaneAt = 4;

  PLAIT_HOST_DEVICE static constexpr Field code(int i) {
    return {nibble_of_32(8, i), {kBitPlaneAt + i / 8, i % 8, 1}};
  }
};

struct Q8_0 : BlockFormat {
  static constexpr int kBytes = 34;

  PLAIT_HOST_DEVICE static constexpr Field code(int i) { return signed_byte(2 + i); }
};

}  // namespace plait::detail::formats
