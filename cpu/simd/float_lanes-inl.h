// The conversions of <plait/detail/float_format.h> on whole vectors. Included once per instruction
// set, and empty for the scalar one. Highway's own narrowing conversions are used only where they
// are hardware instructions: its emulations truncate, and lose infinity and NaN.
//
// float8 mostly goes by way of bfloat16, which holds it exactly and fits twice the lanes of a
// float32.

#if defined(PLAIT_FLOAT_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_FLOAT_LANES_INL_H
#undef PLAIT_FLOAT_LANES_INL_H
#else
#define PLAIT_FLOAT_LANES_INL_H
#endif

#include <hwy/highway.h>
#include <plait/element_types.h>

#include <algorithm>
#include <array>
#include <utility>

#include "cpu/simd/bytes-inl.h"

#if HWY_TARGET != HWY_SCALAR
HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

using F32s = hn::ScalableTag<float>;
using U32s = hn::ScalableTag<std::uint32_t>;
using I32s = hn::ScalableTag<std::int32_t>;
using U16s = hn::ScalableTag<std::uint16_t>;
using Floats = hn::Vec<F32s>;
using Shorts = hn::Vec<U16s>;
using Bytes = hn::Vec<U8s>;

inline constexpr std::int64_t kFloatLanes = kVectorBytes / 4;
inline constexpr bool kHardwareHalf =
    HWY_TARGET == HWY_AVX2 || (HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_EMU128);

template <class T>
concept Float8Element = SmallFloatElement<T> && sizeof(T) == 1;

/// `a > b` for unsigned lanes whose top bit is clear: x86 has only the signed comparison.
template <class D>
HWY_INLINE hn::Mask<D> exceeds(D d, hn::Vec<D> a, hn::TFromD<D> b) {
  const hn::RebindToSigned<D> di;
  return hn::RebindMask(d, hn::Gt(hn::BitCast(di, a), hn::BitCast(di, hn::Set(d, b))));
}

/// `v / 2^kShift` to the nearest integer, ties to even.
template <int kShift, class D>
HWY_INLINE hn::Vec<D> shift_right_to_even(D d, hn::Vec<D> v) {
  const auto odd = hn::And(hn::ShiftRight<kShift>(v), hn::Set(d, 1));
  return hn::ShiftRight<kShift>(hn::Add(hn::Add(v, hn::Set(d, (1 << (kShift - 1)) - 1)), odd));
}

/// The lanes of `first`, then of `second`, in half the width. Each value must fit already.
template <class D, class V>
HWY_INLINE hn::Vec<D> pack(D d, V first, V second) {
#if HWY_TARGET == HWY_AVX2
  const __m256i mixed = sizeof(hn::TFromD<D>) == 1 ? _mm256_packus_epi16(first.raw, second.raw)
                                                   : _mm256_packus_epi32(first.raw, second.raw);
  return hn::BitCast(d, Bytes{_mm256_permute4x64_epi64(mixed, 0xd8)});
#else
  return hn::ConcatEven(d, hn::BitCast(d, second), hn::BitCast(d, first));
#endif
}

/// Looks up each 16-bit lane's bytes in a table of 16.
template <class D, class T, std::size_t N>
HWY_INLINE hn::Vec<D> look_up(D d, const std::array<T, N>& table, hn::Vec<D> byte_indices) {
  const hn::Repartition<std::uint8_t, D> bytes;
  const hn::CappedTag<std::uint8_t, std::max<std::size_t>(16, hn::MaxLanes(decltype(bytes)()))>
      whole;
  const auto entries = hn::LoadDup128(whole, reinterpret_cast<const std::uint8_t*>(table.data()));
  return hn::BitCast(d, hn::TableLookupBytes(entries, hn::BitCast(bytes, byte_indices)));
}

/// float8 codes, one to a 16-bit lane, in the 16-bit format `To`.
template <class To, class F, class D>
HWY_INLINE hn::Vec<D> decode_float8(D d, hn::Vec<D> codes) {
  alignas(16) static constexpr auto kSmallest = [] {  // these hold every subnormal of either format
    std::array<std::uint16_t, 8> table = {};
    for (std::uint8_t i = 0; i < 8; ++i) table[i] = detail::narrow<To>(detail::widen<float, F>(i));
    return table;
  }();
  constexpr auto kRebias = static_cast<std::uint16_t>((To::kBias - F::kBias) << To::kMantissaBits);
  const auto magnitude = hn::And(codes, hn::Set(d, F::kMagnitude));
  const auto normal =
      hn::Add(hn::ShiftLeft<To::kMantissaBits - F::kMantissaBits>(magnitude), hn::Set(d, kRebias));
  const auto entry =
      hn::Add(hn::Mul(hn::And(codes, hn::Set(d, 7)), hn::Set(d, 0x202)), hn::Set(d, 0x100));
  auto value = hn::IfThenElse(exceeds(d, magnitude, 7), normal, look_up(d, kSmallest, entry));
  if constexpr (F::kSpecials == detail::Specials::UnsignedZero) {
    value =
        hn::Or(value, hn::IfThenElseZero(hn::Eq(codes, hn::Set(d, F::kNan)), hn::Set(d, To::kNan)));
  } else {  // with all ones for its exponent, the mantissa tells infinity from NaN
    const auto special = exceeds(d, magnitude, F::kMaxFinite);
    value = hn::Or(value, hn::IfThenElseZero(special, hn::Set(d, To::kTopExponent)));
  }
  return hn::Or(value, hn::ShiftLeft<8>(hn::Xor(codes, magnitude)));
}

/// One float8 as another. Normal numbers need only a shift and an offset. The others are then put
/// right by a look-up for each 16 codes that hold any.
template <class To, class From>
HWY_INLINE Bytes recode_float8(Bytes codes) {
  using F = typename From::Format;
  using T = typename To::Format;
  using Table = std::array<std::uint8_t, 16>;
  constexpr int kShift = T::kMantissaBits - F::kMantissaBits;
  constexpr int kOffset = (T::kBias - F::kBias) * (1 << T::kMantissaBits);
  alignas(16) static constexpr auto kCorrections = [] {
    std::array<Table, 8> tables = {};
    for (std::uint8_t code = 0; code < 128; ++code) {
      const int shifted = kShift < 0 ? (code + 1) / 2 - (code % 4 == 1) : code << (kShift > 0);
      tables[code / 16][code % 16] = std::clamp<int>(shifted + kOffset, 0, T::kOverflow) ^
                                     detail::narrow<T>(detail::widen<float, F>(code));
    }
    return tables;
  }();
  const U8s d;
  const Bytes magnitude = hn::And(codes, hn::Set(d, F::kMagnitude));
  Bytes value = kShift > 0 ? hn::Add(magnitude, magnitude) : magnitude;
  if constexpr (kShift < 0) {  // ties go to even
    const auto too_high = hn::Eq(hn::And(codes, hn::Set(d, 3)), hn::Set(d, 1));
    value = hn::Add(hn::AverageRound(value, hn::Zero(d)), hn::VecFromMask(d, too_high));
  }
  value = kOffset < 0 ? hn::SaturatedSub(value, hn::Set(d, std::max(-kOffset, 0)))
                      : hn::Add(value, hn::Set(d, std::max(kOffset, 0)));
  value = hn::Min(value, hn::Set(d, T::kOverflow));
  const auto correct = [&]<std::size_t kTable>() HWY_ATTR {
    if constexpr (kCorrections[kTable] != Table{}) {
      // The top bit, which gives 0, is set outside this table. x86 ignores the three below it.
      Bytes index = hn::SaturatedAdd(hn::Xor(magnitude, hn::Set(d, 16 * kTable)), hn::Set(d, 0x70));
      if (!HWY_ARCH_X86 || HWY_TARGET == HWY_EMU128) index = hn::And(index, hn::Set(d, 0x8f));
      value = hn::Xor(
          value, hn::TableLookupBytesOr0(hn::LoadDup128(d, kCorrections[kTable].data()), index));
    }
  };
  [&]<std::size_t... I>(std::index_sequence<I...>) HWY_ATTR {
    (correct.template operator()<I>(), ...);
  }
  (std::make_index_sequence<kCorrections.size()>());
  Bytes sign = hn::Xor(codes, magnitude);
  if constexpr (T::kSpecials == detail::Specials::UnsignedZero) {
    sign = hn::IfThenZeroElse(hn::Eq(value, hn::Zero(d)), sign);
  }
  if constexpr (F::kSpecials == detail::Specials::UnsignedZero) {
    constexpr std::uint8_t kNan = detail::narrow<T>(detail::widen<float, F>(F::kNan));
    return hn::IfThenElse(hn::Eq(codes, hn::Set(d, F::kNan)), hn::Set(d, kNan),
                          hn::Or(value, sign));
  }
  return hn::Or(value, sign);
}

/// The lanes of two vectors as signed bytes, saturating, in an order that `in_lane_order` mends.
HWY_INLINE Bytes saturate_to_bytes(Shorts first, Shorts second) {
#if HWY_TARGET == HWY_AVX2
  return Bytes{_mm256_packs_epi16(first.raw, second.raw)};
#else
  const hn::RebindToSigned<U16s> wide;
  const hn::Rebind<std::int8_t, U16s> narrow;
  return hn::BitCast(
      U8s(), hn::Combine(hn::RebindToSigned<U8s>(), hn::DemoteTo(narrow, hn::BitCast(wide, second)),
                         hn::DemoteTo(narrow, hn::BitCast(wide, first))));
#endif
}

HWY_INLINE Bytes in_lane_order(Bytes v) {
#if HWY_TARGET == HWY_AVX2
  return Bytes{_mm256_permute4x64_epi64(v.raw, 0xd8)};
#else
  return v;
#endif
}

/// Rounds magnitudes with 7 bits of mantissa and an exponent bias of `kBias` to float8 magnitudes.
/// The result is less 128, so that it fits a signed byte.
template <class F, int kBias>
HWY_INLINE Shorts round_to_float8(Shorts magnitude) {
  const U16s d;
  constexpr int kM = F::kMantissaBits;
  constexpr int kLeastNormal = kBias - F::kBias + 1;  // as an exponent of the source
  constexpr int kLimit = ((kLeastNormal - 1) << 7) + (F::kOverflow << (7 - kM));
  static_assert(kLeastNormal >= kM + 2, "the source's own subnormals must round to 0");
  // Taking this exponent away leaves a normal's code, or a subnormal's significand. The latter
  // needs a shift by its exponent, which in 16-bit lanes only a product can give.
  const auto exponent = hn::Min(hn::ShiftRight<7>(magnitude), hn::Set(d, kLeastNormal));
  const auto unshifted = hn::Sub(hn::Add(hn::Min(magnitude, hn::Set(d, kLimit)), hn::Set(d, 0x80)),
                                 hn::ShiftLeft<7>(exponent));
  alignas(16) static constexpr std::array<std::uint8_t, 16> kPowers = {0, 1, 2, 4, 8, 16};
  const auto power =
      look_up(d, kPowers, hn::SaturatedSub(exponent, hn::Set(d, kLeastNormal - kM - 2)));
  const auto code = hn::Mul(unshifted, power);  // with eight bits of fraction
  const auto odd = hn::And(hn::ShiftRight<8>(code), hn::Set(d, 1));
  const auto rounded = hn::Add(hn::Add(code, hn::Set(d, 0x807f)), odd);
  return hn::BitCast(d, hn::ShiftRight<8>(hn::BitCast(hn::RebindToSigned<U16s>(), rounded)));
}

/// Two vectors in the 16-bit format `From` as one of float8.
template <class F, class From = detail::Brain16>
HWY_INLINE Bytes encode_float8(Shorts first, Shorts second) {
  const U16s wide;
  const U8s d;
  const auto each = [&](auto function) HWY_ATTR {
    const auto mask = hn::Set(wide, From::kMagnitude);
    return saturate_to_bytes(function(hn::And(first, mask)), function(hn::And(second, mask)));
  };
  const Bytes nan = each([&](Shorts magnitude) HWY_ATTR {
    return hn::VecFromMask(wide, exceeds(wide, magnitude, From::kTopExponent));
  });
  const Bytes code = each([&](Shorts magnitude) HWY_ATTR {
    if constexpr (constexpr int kExtra = From::kMantissaBits - 7; kExtra > 0) {  // round to odd
      const auto low = hn::Set(wide, (1 << kExtra) - 1);
      magnitude = hn::ShiftRight<kExtra>(hn::Or(magnitude, hn::Add(hn::And(magnitude, low), low)));
    }
    return round_to_float8<F, From::kBias>(magnitude);
  });
  const Bytes top = hn::Set(d, 0x80);
  const Bytes signs = saturate_to_bytes(first, second);
  if constexpr (F::kSpecials == detail::Specials::UnsignedZero) {  // NaN has overflowed already
    const Bytes value = hn::Or(hn::Xor(code, top), hn::And(signs, top));
    return in_lane_order(hn::IfThenZeroElse(hn::Eq(code, top), value));
  } else {
    return in_lane_order(hn::Xor(hn::Or(code, nan), hn::AndNot(signs, top)));
  }
}

#if HWY_TARGET == HWY_AVX2

/// Packing twice leaves groups of four bytes out of order.
HWY_INLINE Bytes in_lane_order_twice(Bytes v) {
  return Bytes{_mm256_permutevar8x32_epi32(v.raw, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7))};
}

/// Four vectors of floats as one of float8. If it `kSaturates`, infinity too becomes the largest
/// finite number. With instructions that Highway lacks, this takes two thirds of the time of the
/// portable form.
template <class Float8, bool kSaturates>
HWY_INLINE Bytes to_float8(const Floats (&v)[4]) {
  using F = typename Float8::Format;
  using detail::Binary32;
  constexpr int kM = F::kMantissaBits;
  constexpr int kLost = Binary32::kMantissaBits - kM;
  constexpr int kLeastNormal = Binary32::kBias + 1 - F::kBias;
  constexpr int kHighest = kSaturates ? F::kMaxFinite : F::kOverflow;
  constexpr int kNan = F::kSpecials == detail::Specials::UnsignedZero ? F::kNan : F::kMagnitude;
  const I32s d;
  const auto value_of = [d](int code) HWY_ATTR {  // as if it were a normal number
    return hn::Set(d, (code + ((kLeastNormal - 1) << kM)) << kLost);
  };
  // Adding a power of two whose last place is the float8's rounds the magnitude. The sum's high
  // half is then an exponent and its low half a significand, which one instruction joins.
  const auto scaled_code = [&](int i) HWY_ATTR {
    Floats magnitude = hn::Abs(v[i]);
    if (kHighest != kNan) magnitude = hn::Min(hn::BitCast(F32s(), value_of(kHighest)), magnitude);
    const auto bits = hn::Min(hn::BitCast(d, magnitude), value_of(kNan));  // NaN got past that
    const auto power =
        hn::Max(hn::And(bits, hn::Set(d, Binary32::kTopExponent)), value_of(1 << kM));
    const Floats sum = hn::MulAdd(hn::BitCast(F32s(), power), hn::Set(F32s(), 1 << kLost),
                                  hn::BitCast(F32s(), bits));
    return _mm256_madd_epi16(hn::BitCast(d, sum).raw, _mm256_set1_epi32(1 << 16 | 1 << (7 - kM)));
  };
  const auto magnitudes = [&](int i) HWY_ATTR {
    const __m256i shorts = _mm256_packs_epi32(scaled_code(i), scaled_code(i + 1));
    return _mm256_sub_epi16(_mm256_srli_epi16(shorts, 7 - kM),
                            _mm256_set1_epi16((kLeastNormal + kLost) << kM));
  };
  const auto signs = [&](int i) HWY_ATTR {
    return _mm256_packs_epi32(hn::BitCast(d, v[i]).raw, hn::BitCast(d, v[i + 1]).raw);
  };
  const Bytes code{_mm256_packus_epi16(magnitudes(0), magnitudes(2))};
  Bytes sign = hn::And(Bytes{_mm256_packs_epi16(signs(0), signs(2))}, hn::Set(U8s(), F::kSign));
  if constexpr (F::kSpecials == detail::Specials::UnsignedZero) {
    sign = hn::IfThenZeroElse(hn::Eq(code, hn::Zero(U8s())), sign);
  }
  return in_lane_order_twice(hn::Or(code, sign));
}

#else

template <class Float8, bool kSaturates>
HWY_INLINE Bytes to_float8(const Floats (&v)[4]) {
  using F = typename Float8::Format;
  const U16s d;
  const auto limited = [&](int i) HWY_ATTR {
    if constexpr (!kSaturates || F::kOverflow == F::kMaxFinite) return hn::BitCast(d, v[i]);
    constexpr float kLimit = Float8::max();
    const Floats limit = hn::Set(F32s(), kLimit);
    return hn::BitCast(
        d, hn::IfThenElse(hn::Gt(hn::Abs(v[i]), limit), hn::CopySignToAbs(limit, v[i]), v[i]));
  };
  // To bfloat16, rounding to odd, which the next rounding cannot tell from no rounding.
  const auto to_odd = [&](Shorts a, Shorts b) HWY_ATTR {
    return hn::Or(hn::ConcatOdd(d, b, a), hn::Min(hn::ConcatEven(d, b, a), hn::Set(d, 1)));
  };
  return encode_float8<F>(to_odd(limited(0), limited(1)), to_odd(limited(2), limited(3)));
}

#endif

HWY_INLINE Shorts to_bfloat16(Floats first, Floats second) {
  const auto one = [](Floats v) HWY_ATTR {
    const U32s d;
    return hn::IfThenElse(hn::RebindMask(d, hn::IsNaN(v)), hn::Set(d, detail::Brain16::kNan),
                          shift_right_to_even<16>(d, hn::BitCast(d, v)));
  };
  return pack(U16s(), one(first), one(second));
}

template <class D = U16s>
HWY_INLINE hn::Vec<D> to_half(Floats first, Floats second) {
  if constexpr (kHardwareHalf) {
    const hn::Rebind<hwy::float16_t, hn::Repartition<float, D>> halves;
    const hn::Half<D> bits;
    return hn::Combine(D(), hn::BitCast(bits, hn::DemoteTo(halves, second)),
                       hn::BitCast(bits, hn::DemoteTo(halves, first)));
  } else {
    const auto one = [](Floats v) HWY_ATTR {
      const U32s d;
      const auto magnitude = hn::BitCast(d, hn::Abs(v));
      const auto half = hn::Set(F32s(), 0.5F);  // its last place is float16's smallest
      const auto subnormal =
          hn::Sub(hn::BitCast(d, hn::Add(hn::Abs(v), half)), hn::BitCast(d, half));
      const auto normal = shift_right_to_even<13>(d, hn::Sub(magnitude, hn::Set(d, 112U << 23)));
      auto code = hn::IfThenElse(exceeds(d, magnitude, (113U << 23) - 1), normal, subnormal);
      code = hn::Min(code, hn::Set(d, detail::Binary16::kOverflow));
      code =
          hn::IfThenElse(hn::RebindMask(d, hn::IsNaN(v)), hn::Set(d, detail::Binary16::kNan), code);
      return hn::Or(code, hn::ShiftRight<16>(hn::Xor(hn::BitCast(d, v), magnitude)));
    };
    return pack(D(), one(first), one(second));
  }
}

template <class V>
HWY_INLINE Floats from_half(V halves) {
  if constexpr (kHardwareHalf) {
    return hn::PromoteTo(F32s(), hn::BitCast(hn::Rebind<hwy::float16_t, hn::DFromV<V>>(), halves));
  } else {
    const U32s d;
    const auto bits = hn::PromoteTo(d, halves);
    const auto magnitude = hn::And(bits, hn::Set(d, 0x7fff));
    const auto units = hn::ConvertTo(F32s(), hn::BitCast(I32s(), magnitude));
    const auto subnormal = hn::BitCast(d, hn::Mul(units, hn::Set(F32s(), 0x1p-24F)));
    const auto rebias = hn::IfThenElse(exceeds(d, magnitude, 0x7bff), hn::Set(d, 224U << 23),
                                       hn::Set(d, 112U << 23));
    const auto value = hn::IfThenElse(exceeds(d, magnitude, 0x3ff),
                                      hn::Add(hn::ShiftLeft<13>(magnitude), rebias), subnormal);
    return hn::BitCast(F32s(), hn::Or(value, hn::ShiftLeft<16>(hn::Xor(bits, magnitude))));
  }
}

/// A vector of floats from as many `T`s, exactly: floats of up to 32 bits, or integers of up to 16.
template <class T>
HWY_INLINE Floats load_floats(const std::byte* src) {
  const hn::Rebind<std::uint16_t, F32s> shorts;
  const auto from_bfloat16 = [](auto bits) HWY_ATTR {
    return hn::BitCast(F32s(), hn::ShiftLeft<16>(hn::PromoteTo(U32s(), bits)));
  };
  if constexpr (std::is_same_v<T, float>) {
    return load(F32s(), src);
  } else if constexpr (std::is_same_v<T, Half>) {
    return from_half(load(shorts, src));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return from_bfloat16(load(shorts, src));
  } else if constexpr (Float8Element<T>) {
    const auto codes = hn::PromoteTo(shorts, load(hn::Rebind<std::uint8_t, F32s>(), src));
    return from_bfloat16(decode_float8<detail::Brain16, typename T::Format>(shorts, codes));
  } else if constexpr (std::is_same_v<T, bool>) {
    return hn::Min(load_floats<std::uint8_t>(src), hn::Set(F32s(), 1));
  } else {
    return hn::ConvertTo(F32s(), hn::PromoteTo(I32s(), load(hn::Rebind<T, F32s>(), src)));
  }
}

/// One whole vector of the float type `To`, from the vectors of floats `next(0)`, `next(1)`, ..
template <class To, class Next>
HWY_INLINE Bytes encode_floats(const Next& next) {
  if constexpr (std::is_same_v<To, float>) {
    return hn::BitCast(U8s(), next(0));
  } else if constexpr (std::is_same_v<To, Half>) {
    return hn::BitCast(U8s(), to_half(next(0), next(1)));
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return hn::BitCast(U8s(), to_bfloat16(next(0), next(1)));
  } else {
    return to_float8<To, false>({next(0), next(1), next(2), next(3)});
  }
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
