#include "cpu/quant/kernels.h"

#include <plait/dispatch.h>

#include <algorithm>
#include <cstring>

#include "cpu/copy/interleaved_runs.h"
#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/quant/kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "cpu/quant/avx2-inl.h"
#include "cpu/simd/float_lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

using detail::CodeLimits;
using detail::ValueRange;
using detail::ZeroPointStep;

// A long block of floats is read along interleaved runs, this many values at a time.
constexpr std::int64_t kInterleavedPiece = 128;

/// Calls `visit(block, begin, end)` for each block's part of the run.
template <class Visit>
HWY_INLINE void for_each_block(const BlockRun run, const Visit& visit) {
  std::int64_t length = run.first;
  for (std::int64_t block = 0, begin = 0; begin < run.count; ++block) {
    const std::int64_t end = begin + std::min(length, run.count - begin);
    visit(block, begin, end);
    begin = end;
    length = run.block;
  }
}

// A coder turns `From`s into `To`s: `one` at a time, or, where it `kHasVectors`, `many`, which is
// as many as a vector has bytes. `scale(i)` and `offset(i)` are for the i-th vector of floats.

template <ZeroPointStep kStep>
struct ToBytes {
  using From = float;
  using To = std::uint8_t;
  // Without the instruction, only the C library rounds a product and a sum once.
  static constexpr bool kHasVectors = kStep != ZeroPointStep::Fused || HWY_NATIVE_FMA;

  static To one(From value, float scale, std::int32_t zero_point, CodeLimits limits) {
    return static_cast<To>(detail::integer_code(value, 1 / scale, zero_point, limits, kStep));
  }

#if HWY_TARGET != HWY_SCALAR
  static HWY_INLINE Floats prepare(Floats scale) { return hn::Div(hn::Set(F32s(), 1), scale); }

  template <class Scale, class Offset>
  static HWY_INLINE void many(std::byte* dst, const std::byte* src, const Scale& inverse,
                              const Offset& offset, CodeLimits limits) {
    const F32s d;
    // Its last place is 1, so adding it rounds to an integer, and leaves that in the low bits.
    const Floats rounder = hn::Set(d, 0x1.8p23F);
    const auto level_of = [&](std::int64_t i) HWY_ATTR {
      const Floats value = load(d, src + i * kVectorBytes);
      if (kStep == ZeroPointStep::Fused) return hn::MulAdd(value, inverse(i), offset(i));
      const Floats product = hn::Mul(value, inverse(i));
      if (kStep == ZeroPointStep::BeforeRounding) return hn::Add(product, offset(i));
      return hn::Add(hn::Sub(hn::Add(product, rounder), rounder), offset(i));
    };
#if HWY_TARGET == HWY_AVX2
    if (HWY_LIKELY(try_store_integers(dst, level_of, limits))) return;
#endif
    const auto codes = [&](std::int64_t i) HWY_ATTR {
      const Floats level = hn::IfThenElse(hn::IsNaN(level_of(i)), offset(i), level_of(i));
      const Floats clamped = hn::Min(hn::Max(level, hn::Set(d, static_cast<float>(limits.lowest))),
                                     hn::Set(d, static_cast<float>(limits.highest)));
      return hn::And(hn::BitCast(U32s(), hn::Add(clamped, rounder)), hn::Set(U32s(), 0xff));
    };
    store(pack(U8s(), pack(U16s(), codes(0), codes(1)), pack(U16s(), codes(2), codes(3))), U8s(),
          dst);
  }
#endif
};

struct ToInt32 {
  using From = float;
  using To = std::int32_t;
  static constexpr bool kHasVectors = false;

  static To one(From value, float scale, std::int32_t zero_point, CodeLimits limits) {
    return detail::integer_code(value, 1 / scale, zero_point, limits,
                                ZeroPointStep::BeforeRounding);
  }
};

template <class Float8>
struct ToFloat8 {
  using From = float;
  using To = Float8;
  static constexpr bool kHasVectors = true;

  static To one(From value, float scale, std::int32_t /*zero_point*/, CodeLimits /*limits*/) {
    return detail::float8_level<Float8>(value, scale);
  }

#if HWY_TARGET != HWY_SCALAR
  static HWY_INLINE Floats prepare(Floats scale) { return scale; }

  template <class Scale, class Offset>
  static HWY_INLINE void many(std::byte* dst, const std::byte* src, const Scale& scale,
                              const Offset& /*offset*/, CodeLimits /*limits*/) {
    const auto level = [&](std::int64_t i) HWY_ATTR {
      return hn::Div(load(F32s(), src + i * kVectorBytes), scale(i));
    };
    store(to_float8<Float8, true>({level(0), level(1), level(2), level(3)}), U8s(), dst);
  }
#endif
};

template <class Code>
struct FromCodes {
  using From = Code;
  using To = float;
  static constexpr bool kHasVectors = sizeof(Code) == 1;

  static To one(From code, float scale, std::int32_t zero_point, CodeLimits /*limits*/) {
    if constexpr (SmallFloatElement<Code>) {
      return static_cast<float>(code) * scale;
    } else {
      return detail::integer_value(code, scale, zero_point);
    }
  }

#if HWY_TARGET != HWY_SCALAR
  static HWY_INLINE Floats prepare(Floats scale) { return scale; }

  template <class Scale, class Offset>
  static HWY_INLINE void many(std::byte* dst, const std::byte* src, const Scale& scale,
                              const Offset& offset, CodeLimits /*limits*/) {
    for (std::int64_t i = 0; i < 4; ++i) {
      Floats level = load_floats<Code>(src + i * kFloatLanes);
      if constexpr (!SmallFloatElement<Code>) level = hn::Sub(level, offset(i));
      store(hn::Mul(level, scale(i)), F32s(), dst + i * kVectorBytes);
    }
  }
#endif
};

template <class Coder>
void code_elements(std::byte* dst, const std::byte* src, const BlockRun& run,
                   const BlockParameters& parameters) {
  auto* HWY_RESTRICT to = reinterpret_cast<typename Coder::To*>(dst);
  const auto* HWY_RESTRICT from = reinterpret_cast<const typename Coder::From*>(src);
  const CodeLimits limits = parameters.limits;
  for_each_block(run, [&](std::int64_t block, std::int64_t begin, std::int64_t end) HWY_ATTR {
    const float scale = parameters.scales[block];
    const std::int32_t zero_point =
        parameters.zero_points != nullptr ? parameters.zero_points[block] : 0;
    for (std::int64_t i = begin; i < end; ++i) {
      to[i] = Coder::one(from[i], scale, zero_point, limits);
    }
  });
}

#if HWY_TARGET != HWY_SCALAR

/// At least a vector's worth of values, each with a scale of its own. The last vector steps back to
/// end with the run.
template <class Coder>
HWY_NOINLINE void code_each(std::byte* dst, const std::byte* src, std::int64_t count,
                            const BlockParameters parameters) {
  for (std::int64_t i = 0; i < count; i += kVectorBytes) {
    const std::int64_t at = std::min(i, count - kVectorBytes);
    const auto scale = [&](std::int64_t part) HWY_ATTR {
      return Coder::prepare(hn::LoadU(F32s(), parameters.scales + at + part * kFloatLanes));
    };
    const auto offset = [&](std::int64_t part) HWY_ATTR {
      if (parameters.zero_points == nullptr) return hn::Zero(F32s());
      return hn::ConvertTo(F32s(),
                           hn::LoadU(I32s(), parameters.zero_points + at + part * kFloatLanes));
    };
    Coder::many(dst + at * std::int64_t{sizeof(typename Coder::To)},
                src + at * std::int64_t{sizeof(typename Coder::From)}, scale, offset,
                parameters.limits);
  }
}

/// Less than a vector's worth, by way of padded buffers. `step` is 1 if each value has a scale of
/// its own, and 0 if they share the first.
template <class Coder>
HWY_NOINLINE void code_few(std::byte* dst, const std::byte* src, std::int64_t count,
                           const BlockParameters parameters, std::int64_t step) {
  std::byte from[kVectorBytes * sizeof(typename Coder::From)] = {};
  std::byte to[kVectorBytes * sizeof(typename Coder::To)];
  float scales[kVectorBytes];
  std::int32_t zero_points[kVectorBytes];
  const auto size = static_cast<std::size_t>(count);
  const auto pad = [&](auto* padded, const auto* entries) HWY_ATTR {
    std::fill_n(padded, kVectorBytes, entries != nullptr ? entries[0] : 0);
    if (entries != nullptr && step != 0) std::copy_n(entries, size, padded);
  };
  pad(scales, parameters.scales);
  pad(zero_points, parameters.zero_points);
  std::memcpy(from, src, size * sizeof(typename Coder::From));
  code_each<Coder>(to, from, kVectorBytes, {scales, zero_points, parameters.limits});
  std::memcpy(dst, to, size * sizeof(typename Coder::To));
}

template <class Coder>
HWY_FLATTEN void code_vectors(std::byte* dst, const std::byte* src, const BlockRun& run,
                              const BlockParameters& shared) {
  constexpr std::int64_t kToWidth = sizeof(typename Coder::To);
  constexpr std::int64_t kFromWidth = sizeof(typename Coder::From);
  const BlockParameters parameters = shared;  // no store can change a copy
  if (run.block == 1) {
    if (run.count < kVectorBytes) return code_few<Coder>(dst, src, run.count, parameters, 1);
    return code_each<Coder>(dst, src, run.count, parameters);
  }
  for_each_block(run, [&](std::int64_t block, std::int64_t begin, std::int64_t end) HWY_ATTR {
    const std::int32_t* zero_point =
        parameters.zero_points != nullptr ? parameters.zero_points + block : nullptr;
    if (end - begin < kVectorBytes) {
      return code_few<Coder>(dst + begin * kToWidth, src + begin * kFromWidth, end - begin,
                             {parameters.scales + block, zero_point, parameters.limits}, 0);
    }
    const Floats scale = Coder::prepare(hn::Set(F32s(), parameters.scales[block]));
    const Floats offset =
        hn::ConvertTo(F32s(), hn::Set(I32s(), zero_point != nullptr ? *zero_point : 0));
    const auto code_part = [&](std::int64_t from, std::int64_t to) HWY_ATTR {
      for (std::int64_t i = from; i < to; i += kVectorBytes) {
        const std::int64_t at = std::min(i, end - kVectorBytes);
        Coder::many(
            dst + at * kToWidth, src + at * kFromWidth,
            [&](std::int64_t) HWY_ATTR { return scale; },
            [&](std::int64_t) HWY_ATTR { return offset; }, parameters.limits);
      }
    };
    // Only the conversion to integers is quick enough to wait for its reads.
    if constexpr (std::is_same_v<typename Coder::To, std::uint8_t>) {
      in_interleaved_runs(
          begin, end, kInterleavedPiece, [&](std::int64_t from, std::int64_t to) HWY_ATTR {
            for (std::int64_t at = 0; at < kInterleavedPiece * kFromWidth; at += kCacheLine) {
              prefetch_for_reading(src, from * kFromWidth + at + kReadAheadBytes);
            }
            code_part(from, to);
          });
    } else {
      code_part(begin, end);
    }
  });
}

#endif

template <class Coder>
constexpr CodingKernel kernel_for() {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (Coder::kHasVectors) {
    return code_vectors<Coder>;
  } else
#endif
  {
    return code_elements<Coder>;
  }
}

CodingKernel choose_quantize(ScalarType dtype, ZeroPointStep step) {
  if (is_float8_type(dtype)) {
    return dispatch_float8(dtype, []<class T>() { return kernel_for<ToFloat8<T>>(); });
  }
  if (dtype == kQInt32) return kernel_for<ToInt32>();
  if (step == ZeroPointStep::Fused) return kernel_for<ToBytes<ZeroPointStep::Fused>>();
  return step == ZeroPointStep::AfterRounding
             ? kernel_for<ToBytes<ZeroPointStep::AfterRounding>>()
             : kernel_for<ToBytes<ZeroPointStep::BeforeRounding>>();
}

CodingKernel choose_dequantize(ScalarType dtype) {
  if (is_float8_type(dtype)) {
    return dispatch_float8(dtype, []<class T>() { return kernel_for<FromCodes<T>>(); });
  }
  if (dtype == kQInt32) return kernel_for<FromCodes<std::int32_t>>();
  return dtype == kQInt8 ? kernel_for<FromCodes<std::int8_t>>()
                         : kernel_for<FromCodes<std::uint8_t>>();
}

// The compiler vectorises the plain loops from here on for the instruction set at hand.

void widen_ranges(ValueRange* HWY_RESTRICT ranges, const std::byte* src, const BlockRun& run) {
  const auto bits = [src](std::int64_t i) HWY_ATTR {
    return detail::bit_cast<std::uint32_t>(reinterpret_cast<const float*>(src)[i]);
  };
  if (run.block == 1) {
    std::int64_t i = 0;
#if HWY_TARGET != HWY_SCALAR
    // Each value goes into both halves of a range. With its sign flipped, `low` compares as signed.
    const hn::ScalableTag<std::uint64_t> pairs;
    const auto flip = hn::BitCast(I32s(), hn::Set(pairs, detail::Binary32::kSign));
    for (const std::int64_t last = run.count - kFloatLanes / 2; i <= last; i += kFloatLanes / 2) {
      const auto once = hn::PromoteTo(pairs, load(hn::Half<U32s>(), src + i * 4));
      const auto twice = hn::BitCast(I32s(), hn::Or(once, hn::ShiftLeft<32>(once)));
      auto* at = reinterpret_cast<std::byte*>(ranges + i);
      const auto widened = hn::Max(hn::Xor(load(I32s(), at), flip), hn::Xor(twice, flip));
      store(hn::Xor(widened, flip), I32s(), at);
    }
#endif
    for (; i < run.count; ++i) ranges[i].include(bits(i));
    return;
  }
  for_each_block(run, [&](std::int64_t block, std::int64_t begin, std::int64_t end) HWY_ATTR {
    ValueRange range = ranges[block];
    for (std::int64_t i = begin; i < end; ++i) range.include(bits(i));
    ranges[block] = range;
  });
}

RangeKernel choose_range() { return widen_ranges; }

template <int kPerByte>
void pack_codes(std::byte* HWY_RESTRICT dst, const std::byte* HWY_RESTRICT src,
                std::int64_t count) {
  const auto packed = [src](std::int64_t i, std::int64_t codes) HWY_ATTR {
    std::byte byte = {};
    for (int k = 0; k < codes; ++k) byte |= src[i * kPerByte + k] << (k * 8 / kPerByte);
    return byte;
  };
  const std::int64_t whole = count / kPerByte;
  for (std::int64_t i = 0; i < whole; ++i) dst[i] = packed(i, kPerByte);
  if (count % kPerByte != 0) dst[whole] = packed(whole, count % kPerByte);
}

template <int kPerByte>
void unpack_codes(std::byte* HWY_RESTRICT dst, const std::byte* HWY_RESTRICT src,
                  std::int64_t count) {
  const auto unpack = [dst, src](std::int64_t i, std::int64_t codes) HWY_ATTR {
    constexpr std::byte kMask{(1 << (8 / kPerByte)) - 1};
    for (int k = 0; k < codes; ++k) dst[i * kPerByte + k] = src[i] >> (k * 8 / kPerByte) & kMask;
  };
  const std::int64_t whole = count / kPerByte;
  for (std::int64_t i = 0; i < whole; ++i) unpack(i, kPerByte);
  unpack(whole, count % kPerByte);
}

PackingKernels choose_packing(int codes_per_element) {
  if (codes_per_element == 2) return {pack_codes<2>, unpack_codes<2>};
  return {pack_codes<4>, unpack_codes<4>};
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

CodingKernel quantize_kernel(ScalarType code_dtype, detail::ZeroPointStep step) {
  return PLAIT_DISPATCH(choose_quantize)(code_dtype, step);
}

CodingKernel dequantize_kernel(ScalarType code_dtype) {
  return PLAIT_DISPATCH(choose_dequantize)(code_dtype);
}

RangeKernel range_kernel() { return PLAIT_DISPATCH(choose_range)(); }

PackingKernels packing_kernels(int codes_per_element) {
  return PLAIT_DISPATCH(choose_packing)(codes_per_element);
}

}  // namespace plait::cpu
#endif
