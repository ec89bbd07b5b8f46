// Reads a packed block of any format, a vector of its rows at a time, by the format's description.
// Included once per instruction set.

#if defined(PLAIT_PACKED_BLOCK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_PACKED_BLOCK_INL_H
#undef PLAIT_PACKED_BLOCK_INL_H
#else
#define PLAIT_PACKED_BLOCK_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "cpu/quant/packing.h"
#include "cpu/simd/float_lanes-inl.h"
#include "cpu/simd/math-inl.h"

/// After a lambda's parameters.
#undef PLAIT_INLINED
#define PLAIT_INLINED HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

using WordLanes = hn::ScalableTag<std::uint32_t>;
using Words = hn::Vec<WordLanes>;

template <class Body, int... kIndices>
HWY_INLINE void unrolled(const Body& body, std::integer_sequence<int, kIndices...> /*indices*/) {
  (body(std::integral_constant<int, kIndices>()), ...);
}

/// Calls `body(i)` for each i below `kCount`, as a constant.
template <int kCount, class Body>
HWY_INLINE void unrolled(const Body& body) {
  unrolled(body, std::make_integer_sequence<int, kCount>());
}

HWY_INLINE Words words_of(std::uint32_t word) { return hn::Set(WordLanes(), word); }
HWY_INLINE Words read_words(const std::byte* at) {
  return hn::LoadU(WordLanes(), reinterpret_cast<const std::uint32_t*>(at));
}
HWY_INLINE void write_words(std::byte* at, Words v) {
  hn::StoreU(v, WordLanes(), reinterpret_cast<std::uint32_t*>(at));
}
HWY_INLINE Vector as_floats(Words v) {
  return hn::ConvertTo(Lanes(), hn::BitCast(hn::RebindToSigned<WordLanes>(), v));
}

template <class F>
class PackedBlock {
 public:
  static constexpr int kLargestCode = [] {
    int largest = (1 << (F::code(0).low.count + F::code(0).high.count)) - 1;
    if constexpr (F::kHasLevels) {
      for (int bits = 0; bits < 16; ++bits) largest = std::max(largest, F::level(bits));
    }
    return largest;
  }();

  /// The rows from `lane` on.
  HWY_INLINE PackedBlock(const std::byte* block, std::int64_t lane) : words_(block + 4 * lane) {
    const std::byte* const odd = block + P::kWords * P::kWordBytes + lane * P::kOddBytes;
    if constexpr (F::kScaleIsExponent) {
      const hn::Rebind<std::uint8_t, Lanes> bytes;
      const Words e =
          hn::PromoteTo(WordLanes(), hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(odd)));
      const Words subnormal = hn::ShiftLeft<21>(e + words_of(1));
      scale_ = hn::BitCast(Lanes(), hn::IfThenElse(hn::ShiftRight<1>(e) == words_of(0), subnormal,
                                                   hn::ShiftLeft<23>(e - words_of(1))));
    } else if constexpr (P::kOddBytes > 0) {
      const hn::Rebind<std::uint16_t, Lanes> halves;
      scale_ = widened(hn::LoadU(halves, reinterpret_cast<const std::uint16_t*>(odd)));
    } else {
      scale_ = half<F::kScaleAt>();
    }
    if constexpr (F::kMinAt != detail::kAbsent) min_ = half<F::kMinAt>() * constant(F::kMinSign);
  }

  /// The four codes from `kFirst` on, as unsigned bytes.
  template <int kFirst>
  HWY_INLINE Words codes() const {
    constexpr detail::Field kField = F::code(kFirst);
    static_assert(P::place_of(kField.low).byte % 4 == 0);
    const Words four = field<kField, 0x01010101>();
    if constexpr (F::kHasLevels) {
      alignas(16) static constexpr auto kLevels = [] {
        std::array<std::uint8_t, 16> levels = {};
        for (int bits = 0; bits < 16; ++bits) levels[bits] = F::level(bits);
        return levels;
      }();
#if HWY_TARGET == HWY_SCALAR
      std::uint32_t word = 0;
      for (int at = 0; at < 32; at += 8) {
        word |= std::uint32_t{kLevels[hn::GetLane(four) >> at & 15]} << at;
      }
      return words_of(word);
#else
      return look_up(WordLanes(), kLevels, four);
#endif
    } else {
      return four;
    }
  }

  struct Group {
    Vector scale, offset;
  };

  template <int kGroup>
  HWY_INLINE Group group() const {
    const Vector scale = times<F::group_scale(kGroup)>(scale_);
    if constexpr (F::kMinAt != detail::kAbsent) {
      static_assert(F::code(0).zero == 0, "`widen` takes a min or a zero");
      return {scale, times<F::group_min(kGroup)>(min_)};
    } else {
      return {scale, scale * constant(-F::code(0).zero)};
    }
  }

 private:
  using P = Packing<F>;

  template <class Halves>
  static HWY_INLINE Vector widened(Halves halves) {
#if HWY_TARGET == HWY_SCALAR
    return constant(detail::widen<float, detail::Binary16>(hn::GetLane(halves)));
#else
    return from_half(halves);
#endif
  }

  template <int kAt>
  HWY_INLINE Vector half() const {
    const Words word = hn::ShiftRight<kAt % 4 * 8>(read_words(words_ + kAt / 4 * P::kWordBytes));
    return widened(hn::TruncateTo(hn::Rebind<std::uint16_t, Lanes>(), word));
  }

  /// Moved up by `kUp`, in each byte that `kEach` has a 1 in.
  template <detail::Bits kBits, int kUp, std::uint32_t kEach>
  HWY_INLINE Words bits() const {
    constexpr detail::Bits kPlace = P::place_of(kBits);
    constexpr int kDown = kPlace.byte % 4 * 8 + kPlace.shift - kUp;
    const Words word = read_words(words_ + kPlace.byte / 4 * P::kWordBytes);
    const Words moved = kDown == 0  ? word
                        : kDown > 0 ? hn::ShiftRight<std::max(kDown, 0)>(word)
                                    : hn::ShiftLeft<std::max(-kDown, 0)>(word);
    constexpr std::uint32_t kMask = (((1U << kBits.count) - 1) << kUp) * kEach;
    return kMask == UINT32_MAX ? moved : hn::And(moved, words_of(kMask));
  }

  /// Before its zero is taken away.
  template <detail::Field kField, std::uint32_t kEach>
  HWY_INLINE Words field() const {
    Words value = bits<kField.low, 0, kEach>();
    if constexpr (kField.high.count > 0) {
      value = hn::Or(value, bits<kField.high, kField.low.count, kEach>());
    }
    return kField.flip == 0 ? value : hn::Xor(value, words_of(kField.flip * kEach));
  }

  template <detail::Field kField>
  HWY_INLINE Vector times(Vector factor) const {
    if constexpr (kField.low.count == 0) {
      return factor;
    } else {
      return factor * as_floats(field<kField, 1>() - words_of(kField.zero));
    }
  }

  const std::byte* words_;
  Vector scale_;
  Vector min_ = constant(0);
};

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
