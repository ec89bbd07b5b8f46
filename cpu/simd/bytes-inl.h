// Vector loads and stores at any address. Included once per instruction set.

#if defined(PLAIT_BYTES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_BYTES_INL_H
#undef PLAIT_BYTES_INL_H
#else
#define PLAIT_BYTES_INL_H
#endif

#include <hwy/highway.h>

#include <cstring>

#include "cpu/simd/prefetch.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

#if HWY_TARGET == HWY_SCALAR

template <std::int64_t kBytes>
HWY_INLINE void copy_fixed(std::byte* dst, const std::byte* src) {
  std::memcpy(dst, src, kBytes);
}

/// One cache line's worth of bytes, held in registers.
class Line {
 public:
  explicit Line(const std::byte* src) { copy_fixed<kCacheLine>(bytes_, src); }
  void store(std::byte* dst) const { copy_fixed<kCacheLine>(dst, bytes_); }
  void stream(std::byte* dst) const { store(dst); }

 private:
  std::byte bytes_[kCacheLine];
};

#else

using U8s = hn::ScalableTag<std::uint8_t>;
inline constexpr auto kVectorBytes = static_cast<std::int64_t>(hn::MaxLanes(U8s()));

template <class D>
HWY_INLINE hn::Vec<D> load(D d, const std::byte* src) {
  const hn::Repartition<std::uint8_t, D> bytes;
  return hn::BitCast(d, hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(src)));
}

template <class D>
HWY_INLINE void store(hn::Vec<D> v, D /*d*/, std::byte* dst) {
  const hn::Repartition<std::uint8_t, D> bytes;
  hn::StoreU(hn::BitCast(bytes, v), bytes, reinterpret_cast<std::uint8_t*>(dst));
}

template <std::int64_t kBytes>
HWY_INLINE void copy_fixed(std::byte* dst, const std::byte* src) {
  if constexpr (kBytes < kVectorBytes) {
    std::memcpy(dst, src, kBytes);
  } else {
    store(load(U8s(), src), U8s(), dst);
    if constexpr (kBytes > kVectorBytes) {
      copy_fixed<kBytes - kVectorBytes>(dst + kVectorBytes, src + kVectorBytes);
    }
  }
}

/// `hn::Reverse`, which Highway 1.0.3 lacks for bytes.
template <class D>
HWY_INLINE hn::Vec<D> reversed(D d, hn::Vec<D> v) {
  if constexpr (sizeof(hn::TFromD<D>) == 1) {
    const hn::RepartitionToWide<D> pairs;
    const auto w = hn::Reverse(pairs, hn::BitCast(pairs, v));
    return hn::BitCast(d, hn::Or(hn::ShiftLeft<8>(w), hn::ShiftRight<8>(w)));
  } else {
    return hn::Reverse(d, v);
  }
}

/// One cache line's worth of bytes, held in registers.
class Line {
 public:
  HWY_INLINE explicit Line(const std::byte* src) {
    for (int i = 0; i < kParts; ++i) parts_[i] = load(U8s(), src + i * kVectorBytes);
  }
  HWY_INLINE void store(std::byte* dst) const {
    for (int i = 0; i < kParts; ++i) HWY_NAMESPACE::store(parts_[i], U8s(), dst + i * kVectorBytes);
  }
  /// `dst` starts a line.
  HWY_INLINE void stream(std::byte* dst) const {
    for (int i = 0; i < kParts; ++i) {
      hn::Stream(parts_[i], U8s(), reinterpret_cast<std::uint8_t*>(dst) + i * kVectorBytes);
    }
  }

 private:
  static constexpr int kParts = kCacheLine / kVectorBytes;
  hn::Vec<U8s> parts_[kParts];
};

#endif

/// Copies rows of 1 to `2 * kBytes` bytes, each by two moves that may overlap.
template <std::int64_t kBytes = kCacheLine / 2>
HWY_INLINE void copy_within_line(std::byte* dst, const std::byte* src, std::int64_t bytes,
                                 std::int64_t rows = 1, std::int64_t dst_pitch = 0,
                                 std::int64_t src_pitch = 0) {
  if constexpr (kBytes > 1) {
    if (bytes < kBytes) {
      return copy_within_line<kBytes / 2>(dst, src, bytes, rows, dst_pitch, src_pitch);
    }
  }
  for (std::int64_t row = 0; row < rows; ++row) {
    copy_fixed<kBytes>(dst + row * dst_pitch, src + row * src_pitch);
    copy_fixed<kBytes>(dst + row * dst_pitch + bytes - kBytes,
                       src + row * src_pitch + bytes - kBytes);
  }
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
