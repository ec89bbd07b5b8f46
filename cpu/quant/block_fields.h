#pragma once

// A block as the numbers in it, before they go where its format's description says.

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "core/src/quant/formats/format.h"

namespace plait::cpu {

template <class Format>
struct BlockFields {
  static constexpr int kGroups = Format::kValues / Format::kGroup;

  /// The bits of two float16s.
  std::uint16_t scale = 0;
  std::uint16_t min = 0;
  int group_scales[kGroups] = {};
  int group_mins[kGroups] = {};
  std::int8_t codes[Format::kValues];

  void write(std::byte* out) const {
    std::byte block[Format::kBytes] = {};
    write_half(block, Format::kScaleAt, scale);
    if constexpr (Format::kMinAt != detail::kAbsent) write_half(block, Format::kMinAt, min);
    for (int group = 0; group < kGroups; ++group) {
      write_field(block, Format::group_scale(group), group_scales[group]);
      write_field(block, Format::group_min(group), group_mins[group]);
    }
    static_assert(Format::kBitPlaneAt == detail::kAbsent, "16 codes must lie in adjacent bytes");
#pragma GCC unroll 16
    for (int first = 0; first < Format::kValues; first += 16) {
#pragma GCC unroll 1  // which leaves it to become vector code
      for (int i = 0; i < 16; ++i) write_field(block + i, Format::code(first), codes[first + i]);
    }
    std::memcpy(out, block, sizeof(block));
  }

 private:
  static void write_bits(std::byte* block, detail::Bits bits, int value) {
    if (bits.count == 0) return;
    block[bits.byte] |= static_cast<std::byte>((value & ((1 << bits.count) - 1)) << bits.shift);
  }

  /// The inverse of `read_field`, in a block whose bits there are still 0.
  static void write_field(std::byte* block, detail::Field field, int value) {
    const int bits = (value + field.zero) ^ field.flip;
    write_bits(block, field.low, bits);
    write_bits(block, field.high, bits >> field.low.count);
  }

  static void write_half(std::byte* block, int at, int bits) {
    write_field(block, {{at, 0, 8}, {at + 1, 0, 8}}, bits);
  }
};

}  // namespace plait::cpu
