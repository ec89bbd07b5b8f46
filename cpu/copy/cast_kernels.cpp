#include <plait/dispatch.h>

#include <algorithm>
#include <cstring>

#include "cpu/copy/interleaved_runs.h"
#include "cpu/copy/kernels.h"
#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/copy/cast_kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "cpu/copy/cast_loops-inl.h"
#include "cpu/simd/float_lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET != HWY_SCALAR

using F64s = hn::ScalableTag<double>;

/// A vector of `D` from the two vectors of doubles at `src`, each passed through `prepare`.
template <class D, class Prepare>
HWY_INLINE hn::Vec<D> demote_doubles(D d, const std::byte* src, const Prepare& prepare) {
  const hn::Half<D> half;
  const auto demote = [&](const std::byte* at) HWY_ATTR {
    const auto v = prepare(load(F64s(), at));
#if HWY_TARGET == HWY_EMU128  // whose DemoteTo clamps infinity, and errs next to int32's lowest
    const hn::TFromD<D> lanes[] = {convert_natively<hn::TFromD<D>>(v.raw[0]),
                                   convert_natively<hn::TFromD<D>>(v.raw[1])};
    return hn::LoadU(half, lanes);
#else
    return hn::DemoteTo(half, v);
#endif
  };
  return hn::Combine(d, demote(src + kVectorBytes), demote(src));
}

/// One whole vector of the float type `To`, from doubles. See `round_to_odd`.
template <class To>
HWY_INLINE Bytes narrow_doubles(const std::byte* src) {
  return encode_floats<To>([&](std::int64_t i) HWY_ATTR {
    return demote_doubles(F32s(), src + 2 * i * kVectorBytes, [](hn::Vec<F64s> v) HWY_ATTR {
      if constexpr (std::is_same_v<To, float>) return v;
      const hn::RebindToUnsigned<F64s> d;
      const auto lost = hn::Set(d, kLostInRoundingToOdd);
      const auto bits = hn::BitCast(d, v);
      return hn::BitCast(F64s(),
                         hn::AndNot(lost, hn::Or(bits, hn::Add(hn::And(bits, lost), lost))));
    });
  });
}

/// One whole vector of the integer type `To`, which int32 holds, from float32 or float64.
template <class To, class From>
HWY_INLINE Bytes saturate_floats(const std::byte* src) {
  const I32s d;
  const auto next = [&](std::int64_t i) HWY_ATTR {
    const auto without_nan = [](auto v) HWY_ATTR { return hn::IfThenElseZero(hn::Eq(v, v), v); };
    hn::Vec<I32s> ints;
    if constexpr (std::is_same_v<From, float>) {
      ints = hn::ConvertTo(d, without_nan(load(F32s(), src + i * kVectorBytes)));
    } else {
      ints = demote_doubles(d, src + 2 * i * kVectorBytes, without_nan);
    }
    if constexpr (sizeof(To) < 4) {
      using Limits = std::numeric_limits<To>;
      ints = hn::Min(hn::Max(ints, hn::Set(d, Limits::min())), hn::Set(d, Limits::max()));
      if (Limits::is_signed) ints = hn::And(ints, hn::Set(d, Limits::max() - Limits::min()));
    }
    return ints;
  };
  if constexpr (sizeof(To) == 4) {
    return hn::BitCast(U8s(), next(0));
  } else if constexpr (sizeof(To) == 2) {
    return hn::BitCast(U8s(), pack(U16s(), next(0), next(1)));
  } else {
    return pack(U8s(), pack(U16s(), next(0), next(1)), pack(U16s(), next(2), next(3)));
  }
}

/// One whole vector of `To`.
template <class To, class From>
HWY_INLINE Bytes convert_vector(const std::byte* src) {
  const U16s d;
  constexpr bool kToE4m3 = std::is_same_v<To, Float8_e4m3fn> || std::is_same_v<To, Float8_e4m3fnuz>;
  if constexpr (std::is_integral_v<To> && std::is_integral_v<From>) {
    return hn::BitCast(U8s(),
                       hn::ConcatEven(U32s(), load(U32s(), src + kVectorBytes), load(U32s(), src)));
  } else if constexpr (std::is_integral_v<To>) {
    return saturate_floats<To, From>(src);
  } else if constexpr (std::is_same_v<From, double>) {
    return narrow_doubles<To>(src);
  } else if constexpr ((std::is_same_v<From, BFloat16> && Float8Element<To>) ||
                       (std::is_same_v<From, Half> && kToE4m3)) {
    return encode_float8<typename To::Format, typename From::Format>(load(d, src),
                                                                     load(d, src + kVectorBytes));
  } else if constexpr (std::is_same_v<From, Half> && std::is_same_v<To, Float8_e5m2>) {
    // They share their exponent, so this only rounds off the low byte.
    const auto one = [&](Shorts bits) HWY_ATTR {
      const auto nan =
          exceeds(d, hn::And(bits, hn::Set(d, 0x7fff)), detail::Binary16::kTopExponent);
      return hn::IfThenElse(nan, hn::Or(hn::ShiftRight<8>(bits), hn::Set(d, 0x7f)),
                            shift_right_to_even<8>(d, bits));
    };
    return pack(U8s(), one(load(d, src)), one(load(d, src + kVectorBytes)));
  } else if constexpr (Float8Element<From> && Float8Element<To>) {
    return recode_float8<To, From>(load(U8s(), src));
  } else if constexpr (Float8Element<From> && sizeof(To) == 2) {
    const auto codes = hn::PromoteTo(d, load(hn::Rebind<std::uint8_t, U16s>(), src));
    return hn::BitCast(U8s(), decode_float8<typename To::Format, typename From::Format>(d, codes));
  } else {
    return encode_floats<To>([&](std::int64_t i) HWY_ATTR {
      return load_floats<From>(src + i * kFloatLanes * std::int64_t{sizeof(From)});
    });
  }
}

template <class To, class From>
HWY_NOINLINE HWY_FLATTEN void cast_vectors(std::byte* dst, const std::byte* src,
                                           std::int64_t count) {
  constexpr std::int64_t kToWidth = sizeof(To);
  constexpr std::int64_t kFromWidth = sizeof(From);
  constexpr std::int64_t kLanes = kVectorBytes / kToWidth;
  if (count < kLanes) {
    std::byte from[kLanes * kFromWidth] = {};
    std::byte to[kVectorBytes];
    std::memcpy(from, src, static_cast<std::size_t>(count * kFromWidth));
    cast_vectors<To, From>(to, from, kLanes);
    std::memcpy(dst, to, static_cast<std::size_t>(count * kToWidth));
    return;
  }
  // The last vector steps back to end with the run.
  for (std::int64_t i = 0; i < count; i += kLanes) {
    const std::int64_t at = std::min(i, count - kLanes);
    store(convert_vector<To, From>(src + at * kFromWidth), U8s(), dst + at * kToWidth);
  }
}

/// Streams two whole vectors of `To`.
template <class To, class From>
HWY_INLINE void stream_two_vectors(std::byte* dst, const std::byte* src) {
  const auto put = [&](std::int64_t i, auto v) HWY_ATTR {
    hn::Stream(hn::BitCast(U8s(), v), U8s(),
               reinterpret_cast<std::uint8_t*>(dst) + i * kVectorBytes);
  };
  if constexpr (Float8Element<From> && std::is_same_v<To, float>) {  // one decoding serves both
    const Shorts decoded = hn::BitCast(U16s(), convert_vector<BFloat16, From>(src));
    put(0, hn::ShiftLeft<16>(hn::PromoteTo(U32s(), hn::LowerHalf(decoded))));
    put(1, hn::ShiftLeft<16>(hn::PromoteTo(U32s(), hn::UpperHalf(hn::Half<U16s>(), decoded))));
  } else {
    put(0, convert_vector<To, From>(src));
    put(1, convert_vector<To, From>(src + kVectorBytes / sizeof(To) * sizeof(From)));
  }
}

template <class To, class From>
HWY_FLATTEN void stream_vectors(std::byte* dst, const std::byte* src, std::int64_t count) {
  constexpr std::int64_t kToWidth = sizeof(To);
  constexpr std::int64_t kFromWidth = sizeof(From);
  constexpr std::int64_t kLine = kCacheLine / kToWidth;
  const std::int64_t head = std::min(bytes_to_next_line(dst) / kToWidth, count);
  const std::int64_t body_end = count - (count - head) % kLine;
  if (head > 0) cast_vectors<To, From>(dst, src, head);
  constexpr std::int64_t kPiece = (kFromWidth > 2 * kToWidth ? 1 : 2) * kLine;
  in_interleaved_runs(head, body_end, kPiece, [=](std::int64_t i, std::int64_t end) HWY_ATTR {
    // Where there is arithmetic to do, the processor does not look far enough ahead by itself.
    if constexpr (!std::is_integral_v<From>) {
      for (std::int64_t at = 0; at < kPiece * kFromWidth; at += kCacheLine) {
        prefetch_for_reading(src, i * kFromWidth + at + kReadAheadBytes);
      }
    }
    HWY_UNROLL(1)
    for (; i < end; i += 2 * kVectorBytes / kToWidth) {
      stream_two_vectors<To, From>(dst + i * kToWidth, src + i * kFromWidth);
    }
  });
  if (body_end < count) {
    cast_vectors<To, From>(dst + body_end * kToWidth, src + body_end * kFromWidth,
                           count - body_end);
  }
}

#endif

/// The pairs that `convert_vector` does: those within the floats of up to 32 bits;
/// from the narrowest integers to the floats that images and masks become; from float64 to
/// the floats of 16 and 32 bits; from float32 and float64 to the integers that int32 holds; and
/// from integers of 64 bits to those of 32.
template <class To, class From>
constexpr bool is_vector_pair() {
  constexpr bool kToFloat = FloatingElement<To> && sizeof(To) <= 4;
  if constexpr (detail::Integer<To>) {
    if (std::is_integral_v<From>) return sizeof(From) == 8 && sizeof(To) == 4;
    return std::is_floating_point_v<From> && std::numeric_limits<To>::digits <= 31;
  }
  if (std::is_same_v<From, double>) return kToFloat && sizeof(To) >= 2;
  if (FloatingElement<From>) return kToFloat && sizeof(From) <= 4;
  return kToFloat && sizeof(From) <= 2 && sizeof(To) > sizeof(From);
}

template <class To, class From>
constexpr CastKernel kernel_for(bool streams) {
  if constexpr (is_vector_pair<To, From>()) {
#if HWY_TARGET == HWY_SCALAR
    return streams ? nullptr : cast_elements<To, From, convert_natively<To, From>>;
#else
    return streams ? stream_vectors<To, From> : cast_vectors<To, From>;
#endif
  } else if constexpr (std::is_arithmetic_v<From> && std::is_arithmetic_v<To>) {
    return streams ? nullptr : arithmetic_loop<To, From>();
  } else {
    return nullptr;
  }
}

template <class T>
constexpr bool kIsReal = std::is_arithmetic_v<T> || SmallFloatElement<T>;

template <class From>
CastKernel choose_from(ScalarType to, bool streams) {
  return dispatch(to, [&]<class To>() -> CastKernel {
    if constexpr (kIsReal<From> && kIsReal<To> && !std::is_same_v<From, To>) {
      return kernel_for<To, From>(streams);
    } else {
      return nullptr;
    }
  });
}

CastKernel choose(ScalarType from, ScalarType to, bool streams) {
  return dispatch(from, [&]<class From>() { return choose_from<From>(to, streams); });
}

CastKernel choose_odd(ScalarType from) {
  return dispatch(from, []<class From>() -> CastKernel {
    if constexpr (std::is_arithmetic_v<From> && sizeof(From) >= 4 && !std::is_same_v<From, float>) {
      return round_to_odd_loop<From>();
    } else {
      return nullptr;
    }
  });
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

CastKernel cast_kernel(ScalarType from, ScalarType to) {
  return PLAIT_DISPATCH(choose)(from, to, false);
}

CastKernel streaming_cast_kernel(ScalarType from, ScalarType to) {
  return PLAIT_DISPATCH(choose)(from, to, true);
}

CastKernel round_to_odd_kernel(ScalarType from) { return PLAIT_DISPATCH(choose_odd)(from); }

}  // namespace plait::cpu
#endif
