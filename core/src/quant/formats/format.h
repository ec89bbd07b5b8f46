#pragma once

// A block format is a description of where its bits lie. The scalar, vector and GPU code that reads
// it is all made from that. A block is cut into groups, and value i of group g is
//
//     scale * group_scale(g) * code(i)  +  kMinSign * min * group_min(g)
//
// where every product is exact in float32, so that only the sum rounds.

#include <plait/attributes.h>
#include <plait/detail/float_format.h>

#include <cstddef>
#include <cstdint>

namespace plait::detail {

/// Some adjacent bits of one byte.
struct Bits {
  int byte = 0;
  int shift = 0;
  int count = 0;
};

/// The integer `((high:low) ^ flip) - zero`; or 1, if it has no bits.
struct Field {
  Bits low = {};
  Bits high = {};
  int zero = 0;
  int flip = 0;
};

PLAIT_HOST_DEVICE constexpr Field signed_byte(int byte) { return {{byte, 0, 8}, {}, 128, 128}; }

/// Of 32 nibbles from `byte` on, the first 16 are the low halves.
PLAIT_HOST_DEVICE constexpr Bits nibble_of_32(int byte, int i) {
  return {byte + i % 16, i % 32 / 16 * 4, 4};
}

/// Entry `index` of 16 bytes, from two constants, which a GPU keeps in no memory.
template <int... kEntries>
PLAIT_HOST_DEVICE constexpr int byte_at(int index) {
  static_assert(sizeof...(kEntries) == 16);
  std::uint64_t low = 0;
  std::uint64_t high = 0;
  ((low = low >> 8 | high << 56, high = high >> 8 | std::uint64_t{kEntries & 255} << 56), ...);
  return static_cast<int>((index < 8 ? low : high) >> index % 8 * 8 & 255);
}

inline constexpr int kAbsent = -1;

/// What a format leaves unsaid. It adds `kBytes`, and `Field code(int i)`.
///
/// Vector code reads a block as words of 4 bytes, so the codes of the values 4j to 4j + 3 must lie
/// in one word, at one shift. The bytes that fill no word are the scale, which comes first or last.
struct BlockFormat {
  static constexpr int kValues = 32;
  /// 16 or 32 values.
  static constexpr int kGroup = 32;
  /// Where the scale and the min lie. Both are float16.
  static constexpr int kScaleAt = 0;
  static constexpr int kMinAt = kAbsent;
  static constexpr int kMinSign = 1;
  /// If true, the scale is instead one byte e, and stands for 2^(e - 128).
  static constexpr bool kScaleIsExponent = false;
  /// A word whose bit i is the high bit of code i, which packing puts in the order above.
  static constexpr int kBitPlaneAt = kAbsent;
  /// If true, `int level(int bits)` gives a byte that takes the place of a code's four bits.
  static constexpr bool kHasLevels = false;

  PLAIT_HOST_DEVICE static constexpr Field group_scale(int /*group*/) { return {}; }
  PLAIT_HOST_DEVICE static constexpr Field group_min(int /*group*/) { return {}; }
};

PLAIT_HOST_DEVICE inline int read_bits(const std::byte* block, Bits bits) {
  return static_cast<int>(block[bits.byte]) >> bits.shift & ((1 << bits.count) - 1);
}

PLAIT_HOST_DEVICE inline int read_field(const std::byte* block, Field field) {
  if (field.low.count == 0) return 1;
  const int high = read_bits(block, field.high) << field.low.count;
  return ((high | read_bits(block, field.low)) ^ field.flip) - field.zero;
}

/// A block may lie at any address.
PLAIT_HOST_DEVICE inline float read_half(const std::byte* at) {
  return widen<float, Binary16>(
      static_cast<std::uint16_t>(static_cast<int>(at[0]) | static_cast<int>(at[1]) << 8));
}

/// One group of one block.
template <class Format>
class BlockGroup {
 public:
  PLAIT_HOST_DEVICE BlockGroup(const std::byte* block, int group) : block_(block) {
    if constexpr (Format::kScaleIsExponent) {
      const auto e = static_cast<std::uint32_t>(block[Format::kScaleAt]);
      scale_ = bit_cast<float>(e < 2 ? 0x200000U << e : (e - 1) << 23);
    } else {
      scale_ = read_half(block + Format::kScaleAt) *
               static_cast<float>(read_field(block, Format::group_scale(group)));
    }
    if constexpr (Format::kMinAt != kAbsent) {
      offset_ = read_half(block + Format::kMinAt) * Format::kMinSign *
                static_cast<float>(read_field(block, Format::group_min(group)));
    }
  }

  /// `i` counts from the start of the block.
  PLAIT_HOST_DEVICE float operator[](int i) const {
    const Field field = Format::code(i);
    int code = read_field(block_, field);
    if constexpr (Format::kHasLevels) code = Format::level(code + field.zero) - field.zero;
    const float product = scale_ * static_cast<float>(code);
    return Format::kMinAt == kAbsent ? product : product + offset_;  // adding 0 would lose a -0
  }

 private:
  const std::byte* block_;
  float scale_ = 0;
  float offset_ = 0;
};

}  // namespace plait::detail
