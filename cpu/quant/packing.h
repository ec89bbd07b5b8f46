#pragma once

// A packed block holds the same block of each of a panel's rows. The rows take turns word by word,
// so that a vector has the same four codes of several. A scale that fills no word comes last.

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "core/src/quant/formats/table.h"
#include "core/src/quant/weight_view.h"

namespace plait::cpu {

using detail::kPanelRows;

template <class Format>
struct Packing {
  static constexpr int kWords = Format::kBytes / 4;
  static constexpr int kOddBytes = Format::kBytes % 4;
  /// Where the words start in a plain block.
  static constexpr int kHead = Format::kScaleAt == 0 ? kOddBytes : 0;
  static constexpr std::int64_t kWordBytes = 4 * kPanelRows;
  static constexpr std::int64_t kBytes = Format::kBytes * kPanelRows;

  /// With `kUnpacks`, from `packed` to `plain`.
  template <bool kUnpacks>
  static void move(std::byte* packed, std::int64_t row, std::byte* plain) {
    const auto move_bytes = [&](std::int64_t packed_at, int plain_at, auto value) {
      std::memcpy(&value, kUnpacks ? packed + packed_at : plain + plain_at, sizeof(value));
      if constexpr (sizeof(value) == 4) {
        if (plain_at == Format::kBitPlaneAt) value = reorder_bits<kUnpacks>(value);
      }
      std::memcpy(kUnpacks ? plain + plain_at : packed + packed_at, &value, sizeof(value));
    };
#pragma GCC unroll 8
    for (int word = 0; word < kWords; ++word) {
      move_bytes(word * kWordBytes + 4 * row, kHead + 4 * word, std::uint32_t{});
    }
    if constexpr (kOddBytes > 0) {
      using Odd = std::conditional_t<kOddBytes == 2, std::uint16_t, std::uint8_t>;
      move_bytes(kWords * kWordBytes + kOddBytes * row, Format::kScaleAt, Odd{});
    }
  }

  /// Where `bits` of a plain block lie once packed, with `byte` counted from the first word.
  static constexpr detail::Bits place_of(detail::Bits bits) {
    const int in_plane = bits.byte - Format::kBitPlaneAt;
    if (Format::kBitPlaneAt != detail::kAbsent && in_plane >= 0 && in_plane < 4) {
      const int i = 8 * in_plane + bits.shift;
      bits = {Format::kBitPlaneAt + i % 4, i / 4, bits.count};
    }
    return {bits.byte - kHead, bits.shift, bits.count};
  }

 private:
  /// Bit i goes to bit i / 4 of byte i % 4, or back. That rotates the five bits of its index by
  /// two, in four swaps.
  template <bool kBack>
  static std::uint32_t reorder_bits(std::uint32_t word) {
    struct Swap {
      std::uint32_t mask;
      int distance;
    };
    constexpr Swap kSwaps[] = {{0x0a0a0a0a, 3}, {0x00cc00cc, 6}, {0x0000f0f0, 12}, {0x0000ff00, 8}};
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      const Swap swap = kSwaps[kBack ? 3 - i : i];
      const std::uint32_t differ = (word ^ word >> swap.distance) & swap.mask;
      word ^= differ | differ << swap.distance;
    }
    return word;
  }
};

/// Packs the first `count` blocks of up to `kPanelRows` rows. The others are left as they were.
void pack_blocks(nn::WeightFormat format, std::byte* panel, const detail::Matrix& blocks,
                 std::int64_t rows, std::int64_t count);

/// Values [first, first + count) of row `n`, exactly. Both are multiples of the format's block.
void read_weights(float* out, const detail::WeightView& weight, std::int64_t n, std::int64_t first,
                  std::int64_t count);

}  // namespace plait::cpu
