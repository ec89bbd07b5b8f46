// Four vectors of float32 levels to one of codes, with AVX2's saturating packs, which Highway does
// not offer. Each function takes about half the time of the portable code, and leaves the rare
// inputs to it: it then stores nothing and returns false. Included once per instruction set.

#if HWY_TARGET == HWY_AVX2

#include <hwy/highway.h>

#include "core/src/quant/element.h"
#include "cpu/simd/float_lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

/// Packing twice leaves groups of four bytes out of order.
HWY_INLINE void store_packed(__m256i bytes, std::byte* dst) {
  const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
  store(Bytes{_mm256_permutevar8x32_epi32(bytes, order)}, U8s(), dst);
}

/// Gives up on NaN and on huge levels, all of which become the lowest 16-bit number.
template <class Level>
HWY_INLINE bool try_store_integers(std::byte* dst, const Level& level, detail::CodeLimits limits) {
  const auto shorts = [&](std::int64_t i) HWY_ATTR {
    return _mm256_packs_epi32(_mm256_cvtps_epi32(level(i).raw),
                              _mm256_cvtps_epi32(level(i + 1).raw));
  };
  const __m256i first = shorts(0);
  const __m256i second = shorts(2);
  const __m256i lowest = _mm256_min_epi16(first, second);
  if (_mm256_movemask_epi8(_mm256_cmpeq_epi16(lowest, _mm256_set1_epi16(INT16_MIN))) != 0)
    return false;
  const __m256i highest = _mm256_set1_epi8(static_cast<char>(limits.highest));
  store_packed(limits.lowest < 0 ? _mm256_packs_epi16(first, second)
                                 : _mm256_min_epu8(_mm256_packus_epi16(first, second), highest),
               dst);
  return true;
}

/// Saturates, and gives up on NaN.
template <class Float8, class Level>
HWY_INLINE bool try_store_float8(std::byte* dst, const Level& level) {
  using F = typename Float8::Format;
  using detail::Binary32;
  constexpr int kM = F::kMantissaBits;
  constexpr int kLost = Binary32::kMantissaBits - kM;
  constexpr int kLowestExponent = Binary32::kBias + 1 - F::kBias;
  constexpr auto kLimit = detail::bit_cast<std::int32_t>(static_cast<float>(Float8::max()));
  const I32s d;
  const Floats levels[] = {level(0), level(1), level(2), level(3)};
  const auto unordered = [&](int i) HWY_ATTR {
    return _mm256_cmp_ps(levels[i].raw, levels[i + 1].raw, _CMP_UNORD_Q);
  };
  if (_mm256_movemask_ps(_mm256_or_ps(unordered(0), unordered(2))) != 0) return false;

  // Adding a power of two whose last place is the float8's rounds the magnitude. The sum's high
  // half is then an exponent and its low half a significand, which one instruction joins.
  const auto scaled_code = [&](int i) HWY_ATTR {
    const auto magnitude = hn::Min(hn::BitCast(d, hn::Abs(levels[i])), hn::Set(d, kLimit));
    const auto power = hn::Max(hn::And(magnitude, hn::Set(d, Binary32::kTopExponent)),
                               hn::Set(d, kLowestExponent << Binary32::kMantissaBits));
    const Floats sum = hn::MulAdd(hn::BitCast(F32s(), power), hn::Set(F32s(), 1 << kLost),
                                  hn::BitCast(F32s(), magnitude));
    return _mm256_madd_epi16(hn::BitCast(d, sum).raw, _mm256_set1_epi32(1 << 16 | 1 << (7 - kM)));
  };
  const auto magnitudes = [&](int i) HWY_ATTR {
    const __m256i shorts = _mm256_packs_epi32(scaled_code(i), scaled_code(i + 1));
    return _mm256_sub_epi16(_mm256_srli_epi16(shorts, 7 - kM),
                            _mm256_set1_epi16((kLowestExponent + kLost) << kM));
  };
  const auto signs = [&](int i) HWY_ATTR {
    return _mm256_packs_epi32(hn::BitCast(d, levels[i]).raw, hn::BitCast(d, levels[i + 1]).raw);
  };
  const Bytes code{_mm256_packus_epi16(magnitudes(0), magnitudes(2))};
  Bytes sign = hn::And(Bytes{_mm256_packs_epi16(signs(0), signs(2))}, hn::Set(U8s(), F::kSign));
  if constexpr (F::kSpecials == detail::Specials::UnsignedZero) {
    sign = hn::IfThenZeroElse(hn::Eq(code, hn::Zero(U8s())), sign);
  }
  store_packed(hn::Or(code, sign).raw, dst);
  return true;
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
