#include "cpu/nn/resample_kernels.h"

#include <algorithm>

#include "core/src/ops/math/arithmetic.h"
#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/nn/resample_kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "cpu/simd/float_lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using detail::ResamplePlan;

template <class S, class D>
HWY_INLINE hn::Vec<D> load_as(D d, const std::byte* x) {
  using T = hn::TFromD<D>;
  if constexpr (std::is_same_v<S, T>) {
    return hn::LoadU(d, reinterpret_cast<const T*>(x));
  } else if constexpr (hn::MaxLanes(D()) == 1) {
    return hn::Set(d, static_cast<T>(*reinterpret_cast<const S*>(x)));
  } else {
#if HWY_TARGET != HWY_SCALAR
    return load_floats<S>(x);
#endif
  }
}

/// `kVectors` of one output, from its taps.
template <class S, bool kLargest, int kVectors, class D, class T>
HWY_INLINE void combine(D d, T* out, const std::byte* x, std::int64_t pitch,
                        const std::int64_t* sources, const T* weights, std::int64_t taps, T start) {
  constexpr std::int64_t kLanes = hn::MaxLanes(D());
  hn::Vec<D> totals[kVectors];
  for (auto& total : totals) total = hn::Set(d, start);
  for (std::int64_t tap = 0; tap < taps; ++tap) {
    const std::byte* const row = x + sources[tap] * pitch;
    const auto weight = hn::Set(d, weights[tap]);
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) {
      const auto v = load_as<S>(d, row + i * kLanes * sizeof(S));
      totals[i] = kLargest ? hn::IfThenElse(hn::Or(hn::IsNaN(v), v > totals[i]), v, totals[i])
                           : hn::MulAdd(v, weight, totals[i]);
    }
  }
#pragma GCC unroll 4
  for (int i = 0; i < kVectors; ++i) hn::StoreU(totals[i], d, out + i * kLanes);
}

template <class T, class S, bool kLargest>
void resample(const ResamplePlan& plan, const ResampledRows& rows) {
  const hn::ScalableTag<T> d;
  constexpr std::int64_t kLanes = hn::MaxLanes(decltype(d)());
  const auto [all_out, out_pitch, x, pitch, first, count, columns] = rows;
  const std::int64_t* const starts = plan.starts + first;
  const std::int64_t* const all_sources = plan.sources;
  const T* const all_weights = static_cast<const T*>(plan.weights);
  const T start = kLargest ? -detail::math::kInfinity<T> : static_cast<T>(plan.offset);
  for (std::int64_t i = 0; i < count; ++i) {
    T* const out = reinterpret_cast<T*>(all_out + i * out_pitch);
    const std::int64_t* const sources = all_sources + starts[i];
    const T* const weights = all_weights + starts[i];
    const std::int64_t taps = starts[i + 1] - starts[i];
    if (columns < kLanes) {
      for (std::int64_t at = 0; at < columns; ++at) {
        combine<S, kLargest, 1>(hn::CappedTag<T, 1>(), out + at, x + at * sizeof(S), pitch, sources,
                                weights, taps, start);
      }
      continue;
    }
    std::int64_t at = 0;
    for (; at + 4 * kLanes <= columns; at += 4 * kLanes) {
      combine<S, kLargest, 4>(d, out + at, x + at * sizeof(S), pitch, sources, weights, taps,
                              start);
    }
    for (; at < columns; at += kLanes) {
      const std::int64_t from = std::min(at, columns - kLanes);  // the last overlaps the one before
      combine<S, kLargest, 1>(d, out + from, x + from * sizeof(S), pitch, sources, weights, taps,
                              start);
    }
  }
}

template <bool kLargest>
ResampleKernel choose_for(ScalarType type, ScalarType x) {
  if (type == kFloat64) return x == kFloat64 ? resample<double, double, kLargest> : nullptr;
  if (x == kUInt8) return resample<float, std::uint8_t, kLargest>;
  if (!detail::is_kernel_float(x)) return nullptr;
  return detail::dispatch_kernel_float(x, []<class S>() { return &resample<float, S, kLargest>; });
}

ResampleKernel choose(const ResamplePlan& plan, ScalarType x) {
  return plan.takes_largest ? choose_for<true>(plan.type, x) : choose_for<false>(plan.type, x);
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
plait::cpu::ResampleKernel plait::cpu::resample_kernel(const detail::ResamplePlan& plan,
                                                       ScalarType x) {
  return PLAIT_DISPATCH(choose)(plan, x);
}
#endif
