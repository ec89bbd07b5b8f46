#pragma once

// What the vectorised kernels do to a pack of elements, and the dtypes that they are compiled for.

#include <plait/convert.h>
#include <plait/scalar_type.h>

#include <cstdint>
#include <type_traits>

#include "cuda/copy/kernels.h"
#include "cuda/device/float_pairs.cuh"
#include "cuda/device/pack.cuh"

namespace plait::detail::gpu {

template <int DstWidth, int SrcWidth>
struct PackOp {
  static constexpr int kDstWidth = DstWidth;
  static constexpr int kSrcWidth = SrcWidth;
  /// As many as fill a vector on the wider side, so that a warp leaves no gaps on either.
  // NOLINTNEXTLINE(bugprone-branch-clone): the widths may be equal
  static constexpr int kCount = kVectorBytes / (DstWidth > SrcWidth ? DstWidth : SrcWidth);

  using DstPack = Pack<DstWidth, kCount>;
  using SrcPack = Pack<SrcWidth, kCount>;
};

/// Copies any dtype of one width.
template <int Width>
struct Move : PackOp<Width, Width> {
  template <int Count>
  __device__ static Pack<Width, Count> apply(const Pack<Width, Count>& pack) {
    return pack;
  }

  static bool handles(ScalarType to, ScalarType from) {
    return to == from && element_size(to) == Width;
  }
};

template <class To, class From>
struct Cast : PackOp<sizeof(To), sizeof(From)> {
  template <int Count>
  __device__ static Pack<sizeof(To), Count> apply(const Pack<sizeof(From), Count>& pack) {
    constexpr bool kInPairs = SmallFloatElement<To> || SmallFloatElement<From>;
    Pack<sizeof(To), Count> result;
    if constexpr (!kInPairs) {
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        result.set(i, bit_cast<Word<sizeof(To)>>(convert<To>(bit_cast<From>(pack.get(i)))));
      }
    } else if constexpr (Count == 1) {
      Pack<sizeof(From), 2> padded;
      padded.set(0, pack.get(0));
      result.set(0, apply(padded).get(0));
    } else {
#pragma unroll
      for (int i = 0; i < Count / 2; ++i) {
        const float2 pair = decode_pair<From>(pack.template get<2 * sizeof(From)>(i));
        result.template set<2 * sizeof(To)>(i, encode_pair<To>(pair));
      }
    }
    return result;
  }

  static bool handles(ScalarType to, ScalarType from) {
    return to == scalar_type_of<To> && from == scalar_type_of<From>;
  }
};

template <class Op>
__device__ void copy_element(std::byte* dst, const std::byte* src) {
  Op::apply(Pack<Op::kSrcWidth, 1>::load(src)).store(dst);
}

template <class... Ops>
struct OpList {
  /// Returns `visitor.operator()<Op>()` for the op that suits the plan's dtypes, if there is one.
  template <class Visitor>
  static Attempt visit(const CopyPlan& plan, Visitor visitor) {
    Attempt attempt;
    const auto offer = [&]<class Op>(Op) {
      if (Op::handles(plan.dtypes[kDst], plan.dtypes[kSrc]))
        attempt = visitor.template operator()<Op>();
    };
    (offer(Ops{}), ...);
    return attempt;
  }
};

#define PLAIT_BOTH_WAYS(A, B) Cast<A, B>, Cast<B, A>
#define PLAIT_WITH_COMMON_FLOATS(T) \
  PLAIT_BOTH_WAYS(T, float), PLAIT_BOTH_WAYS(T, Half), PLAIT_BOTH_WAYS(T, BFloat16)

/// Each entry costs three kernels. Other casts take the element-wise kernels of strided.cu.
using VectorisedOps =
    OpList<Move<1>, Move<2>, Move<4>, Move<8>, Move<16>, PLAIT_BOTH_WAYS(float, Half),
           PLAIT_BOTH_WAYS(float, BFloat16), PLAIT_BOTH_WAYS(Half, BFloat16),
           PLAIT_WITH_COMMON_FLOATS(Float8_e4m3fn), PLAIT_WITH_COMMON_FLOATS(Float8_e5m2),
           PLAIT_WITH_COMMON_FLOATS(Float8_e4m3fnuz), PLAIT_WITH_COMMON_FLOATS(Float8_e5m2fnuz),
           PLAIT_BOTH_WAYS(float, std::uint8_t), Cast<Half, std::uint8_t>,
           Cast<BFloat16, std::uint8_t>, PLAIT_BOTH_WAYS(float, double),
           PLAIT_BOTH_WAYS(std::int32_t, std::int64_t)>;

/// What images and audio go through. Each entry costs six kernels.
using InterleavingOps = OpList<Move<1>, Move<2>, Move<4>, PLAIT_BOTH_WAYS(float, std::uint8_t),
                               Cast<Half, std::uint8_t>, Cast<BFloat16, std::uint8_t>,
                               Cast<Half, float>, Cast<BFloat16, float>>;

#undef PLAIT_WITH_COMMON_FLOATS
#undef PLAIT_BOTH_WAYS

}  // namespace plait::detail::gpu
