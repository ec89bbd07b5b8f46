// Making vectors of evenly spaced elements. Included once per instruction set.

#if defined(PLAIT_GATHER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_GATHER_INL_H
#undef PLAIT_GATHER_INL_H
#else
#define PLAIT_GATHER_INL_H
#endif

#include <hwy/highway.h>

#include "core/src/memory/poison.h"
#include "cpu/simd/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR

inline constexpr std::int64_t kGatheredBytes = 16;

template <std::int64_t kWidth, class Use>
HWY_INLINE void with_gather(const std::byte* /*src*/, std::int64_t /*stride*/, const Use& /*use*/) {
}

#else

inline constexpr std::int64_t kGatheredBytes = kVectorBytes;

/// Packs the elements that lie `kStride` apart from `src`. It reads the gap after the last, so one
/// more element must follow.
template <class T, int kStride>
class Gather {
 public:
  HWY_INLINE void store(std::byte* dst, const std::byte* src) const {
    HWY_NAMESPACE::store(vector_at(src), D(), dst);
  }
  /// `dst` is aligned to a vector.
  HWY_INLINE void stream(std::byte* dst, const std::byte* src) const {
    hn::Stream(hn::BitCast(U8s(), vector_at(src)), U8s(), reinterpret_cast<std::uint8_t*>(dst));
  }

 private:
  using D = hn::ScalableTag<T>;

  HWY_INLINE static hn::Vec<D> evens(const std::byte* src) {
    return hn::ConcatEven(D(), load(D(), src + kVectorBytes), load(D(), src));
  }

  HWY_INLINE static hn::Vec<D> vector_at(const std::byte* src) {
    if constexpr (kStride == 2) {
      return evens(src);
    } else if constexpr (kStride == 4) {
      return hn::ConcatEven(D(), evens(src + 2 * kVectorBytes), evens(src));
    } else if constexpr (kStride == 3) {
      hn::Vec<D> first, second, third;
      hn::LoadInterleaved3(D(), reinterpret_cast<const T*>(src), first, second, third);
      return first;
    } else {
      return reversed(D(), load(D(), src + sizeof(T) - kVectorBytes));
    }
  }
};

/// Calls `use` with the Gather for these elements, if there is one.
template <std::int64_t kWidth, class Use>
HWY_INLINE void with_gather([[maybe_unused]] const std::byte* src,
                            [[maybe_unused]] std::int64_t stride, [[maybe_unused]] const Use& use) {
  if constexpr (kWidth <= 8) {
    using T = hwy::UnsignedFromSize<kWidth>;
    if (stride == -1) use(Gather<T, -1>());
    if (detail::kReadsOnlyElements) return;
    if (stride == 2) use(Gather<T, 2>());
    if (stride == 3 && reinterpret_cast<std::uintptr_t>(src) % kWidth == 0) use(Gather<T, 3>());
    if (stride == 4) use(Gather<T, 4>());
  }
}

#endif

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
