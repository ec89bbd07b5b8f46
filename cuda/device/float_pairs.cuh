#pragma once

// Small floats to and from float32, two at a time, with the results of plait::convert (NaN payloads
// aside) for a fraction of its instructions. An H100 has time for about five integer instructions
// per byte that it moves, and plait::convert takes up to twenty for an element.
//
// This is the only file that uses conversion instructions of the GPU. In the simulator they are
// NVIDIA's host models of them; tests/cuda/copy/fast_cast_test.cpp tries every input on a real GPU.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <plait/convert.h>

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "cuda/device/pack.cuh"

namespace plait::detail::gpu {

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 890
inline constexpr bool kHasFloat8Instructions = false;
#else
inline constexpr bool kHasFloat8Instructions = true;
#endif

/// For the formats with no infinity. The byte's fields are moved into a float32, where the exponent
/// has the wrong bias; one exact multiplication mends that, for subnormals too.
template <class Format>
__device__ float decode_finite_float8(std::uint8_t bits) {
  constexpr int kShift = Binary32::kMantissaBits - Format::kMantissaBits;
  constexpr std::uint32_t kFields = Binary32::kSign | std::uint32_t{Format::kMagnitude} << kShift;
  constexpr std::uint32_t kRescale = std::uint32_t{2 * Binary32::kBias - Format::kBias}
                                     << Binary32::kMantissaBits;
  const auto sign_extended = static_cast<std::uint32_t>(static_cast<std::int8_t>(bits));  // NOLINT
  const float value =
      bit_cast<float>(sign_extended << kShift & kFields) * bit_cast<float>(kRescale);
  return Format::is_nan(bits) ? bit_cast<float>(std::uint32_t{Binary32::kNan}) : value;
}

/// For the "fnuz" formats, which no instruction produces. Adding a power of two whose last place is
/// the format's last place at this magnitude makes the adder do the rounding.
template <class Format>
__device__ std::uint32_t encode_unsigned_zero_float8(float value) {
  constexpr int kShift = Binary32::kMantissaBits - Format::kMantissaBits;
  constexpr std::uint32_t kSmallestNormal = std::uint32_t{Binary32::kBias + 1 - Format::kBias}
                                            << Binary32::kMantissaBits;
  constexpr std::uint32_t kOverflowing =
      kSmallestNormal + (std::uint32_t{Format::kSign} << kShift) - (1U << Binary32::kMantissaBits);
  const auto bits = bit_cast<std::uint32_t>(value);
  std::uint32_t magnitude = bits & Binary32::kMagnitude;
  magnitude = magnitude < kOverflowing ? magnitude : kOverflowing;
  std::uint32_t binade = magnitude & Binary32::kTopExponent;
  binade = binade > kSmallestNormal ? binade : kSmallestNormal;
  const std::uint32_t anchor = binade + (std::uint32_t{kShift} << Binary32::kMantissaBits);
  const auto sum = bit_cast<std::uint32_t>(bit_cast<float>(magnitude) + bit_cast<float>(anchor));
  const std::uint32_t code = sum - anchor + ((binade - kSmallestNormal) >> kShift);
  return code == 0 ? 0 : code | (bits >> 24 & Format::kSign);
}

/// `T` is a type that float32 holds exactly. The first element is in the low bits.
template <class T>
__device__ float2 decode_pair(Word<2 * sizeof(T)> pair) {
  if constexpr (std::is_same_v<T, float>) {
    return bit_cast<float2>(pair);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return {bit_cast<float>(pair << 16), bit_cast<float>(pair & 0xffff0000U)};
  } else if constexpr (std::is_same_v<T, Half>) {
    const __half2_raw halves = {static_cast<unsigned short>(pair),
                                static_cast<unsigned short>(pair >> 16)};
    return __half22float2(halves);
  } else if constexpr (std::is_same_v<T, Float8_e5m2>) {
    return decode_pair<Half>(__byte_perm(pair, 0, 0x1404));  // it is the upper byte of a float16
  } else {
    const auto first = static_cast<std::uint8_t>(pair);
    const auto second = static_cast<std::uint8_t>(pair >> 8);
    if constexpr (std::is_same_v<T, std::uint8_t>) {
      return {static_cast<float>(first), static_cast<float>(second)};
    } else if constexpr (std::is_same_v<T, Float8_e4m3fn> && kHasFloat8Instructions) {
      return __half22float2(__nv_cvt_fp8x2_to_halfraw2(pair, __NV_E4M3));
    } else {
      using Format = typename T::Format;
      return {decode_finite_float8<Format>(first), decode_finite_float8<Format>(second)};
    }
  }
}

template <class T>
__device__ Word<2 * sizeof(T)> encode_pair(float2 pair) {
  using Bits = Word<2 * sizeof(T)>;
  if constexpr (std::is_same_v<T, float>) {
    return bit_cast<Bits>(pair);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    const __nv_bfloat162_raw halves = __float22bfloat162_rn(pair);
    return halves.x | Bits{halves.y} << 16;
  } else if constexpr (std::is_same_v<T, Half>) {
    const __half2_raw halves = __float22half2_rn(pair);
    return halves.x | Bits{halves.y} << 16;
  } else if constexpr (T::Format::kSpecials == Specials::UnsignedZero) {
    return static_cast<Bits>(encode_unsigned_zero_float8<typename T::Format>(pair.x) |
                             encode_unsigned_zero_float8<typename T::Format>(pair.y) << 8);
  } else if constexpr (!kHasFloat8Instructions) {
    return static_cast<Bits>(convert<T>(pair.x).bits | convert<T>(pair.y).bits << 8);
  } else if constexpr (std::is_same_v<T, Float8_e4m3fn>) {
    return __nv_cvt_float2_to_fp8x2(pair, __NV_SATFINITE, __NV_E4M3);
  } else {
    // The instruction saturates. Infinity is the code after the largest finite one.
    constexpr float kRoundsToInfinity = 61440.0F;
    return static_cast<Bits>(__nv_cvt_float2_to_fp8x2(pair, __NV_SATFINITE, __NV_E5M2) +
                             (fabsf(pair.x) >= kRoundsToInfinity ? 0x0001 : 0) +
                             (fabsf(pair.y) >= kRoundsToInfinity ? 0x0100 : 0));
  }
}

}  // namespace plait::detail::gpu
