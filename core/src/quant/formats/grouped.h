#pragma once

// Blocks of 256 values, whose groups have small integer scales of their own: GGUF's K formats.

#include "core/src/quant/formats/format.h"

namespace plait::detail::formats {

struct Grouped : BlockFormat {
  static constexpr int kValues = 256;
  static constexpr int kMinSign = -1;

  /// Of 256 fields of `count` bits from `byte` on. Each 32 bytes fill up from their low bits.
  PLAIT_HOST_DEVICE static constexpr Bits layered(int byte, int count, int i) {
    const int bit = i / 32 * count;
    return {byte + bit / 8 * 32 + i % 32, bit % 8, count};
  }
};

struct Q2_K : Grouped {
  static constexpr int kBytes = 84;
  static constexpr int kGroup = 16;
  static constexpr int kScaleAt = 80;
  static constexpr int kMinAt = 82;

  PLAIT_HOST_DEVICE static constexpr Field code(int i) { return {layered(16, 2, i)}; }
  PLAIT_HOST_DEVICE static constexpr Field group_scale(int g) { return {{g, 0, 4}}; }
  PLAIT_HOST_DEVICE static constexpr Field group_min(int g) { return {{g, 4, 4}}; }
};

struct Q3_K : Grouped {
  static constexpr int kBytes = 110;
  static constexpr int kGroup = 16;
  static constexpr int kScaleAt = 108;

  PLAIT_HOST_DEVICE static constexpr Field code(int i) {
    return {layered(32, 2, i), layered(0, 1, i), 4};
  }
  PLAIT_HOST_DEVICE static constexpr Field group_scale(int g) {
    return {{96 + g % 8, g / 8 * 4, 4}, {104 + g % 4, g / 4 * 2, 2}, 32};
  }
};

struct Q4_K : Grouped {
  static constexpr int kBytes = 144;
  static constexpr int kMinAt = 2;

  PLAIT_HOST_DEVICE static constexpr Field code(int i) { return {layered(16, 4, i)}; }
  // Six bits each. The last four groups keep their top two in the bytes of the first four.
  PLAIT_HOST_DEVICE static constexpr Field group_scale(int g) {
    return g < 4 ? Field{{4 + g, 0, 6}} : Field{{8 + g, 0, 4}, {g, 6, 2}};
  }
  PLAIT_HOST_DEVICE static constexpr Field group_min(int g) {
    return g < 4 ? Field{{8 + g, 0, 6}} : Field{{8 + g, 4, 4}, {4 + g, 6, 2}};
  }
};

struct Q5_K : Q4_K {
  static constexpr int kBytes = 176;

  PLAIT_HOST_DEVICE static constexpr Field code(int i) {
    return {layered(48, 4, i), layered(16, 1, i)};
  }
};

struct Q6_K : Grouped {
  static constexpr int kBytes = 210;
  static constexpr int kGroup = 16;
  static constexpr int kScaleAt = 208;

  PLAIT_HOST_DEVICE static constexpr Field code(int i) {
    return {{i / 128 * 64 + i % 64, i % 128 / 64 * 4, 4}, layered(128, 2, i), 32};
  }
  PLAIT_HOST_DEVICE static constexpr Field group_scale(int g) { return signed_byte(192 + g); }
};

}  // namespace plait::detail::formats
