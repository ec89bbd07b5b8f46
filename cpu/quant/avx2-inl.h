// Four vectors of float32 levels to one of codes, with AVX2's saturating packs, which Highway does
// not offer. This takes about half the time of the portable code, and leaves the rare
// inputs to it: it then stores nothing and returns false. Included once per instruction set.

#if HWY_TARGET == HWY_AVX2

#include <hwy/highway.h>

#include "core/src/quant/element.h"
#include "cpu/simd/float_lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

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
  const Bytes codes{limits.lowest < 0
                        ? _mm256_packs_epi16(first, second)
                        : _mm256_min_epu8(_mm256_packus_epi16(first, second), highest)};
  store(in_lane_order_twice(codes), U8s(), dst);
  return true;
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
