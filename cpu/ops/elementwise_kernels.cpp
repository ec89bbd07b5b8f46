// A loop over each formula, for each of its compute types. The compiler makes them vector code.

#include <algorithm>

#include "core/src/ops/math/formulas.h"
#include "cpu/ops/kernels.h"
#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/ops/elementwise_kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "cpu/simd/formulas-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

namespace math = detail::math;
using detail::ElementwiseOp;

template <ElementwiseOp kOp, class T, bool kTame>
HWY_INLINE void map_range(std::byte* const* operands, std::int64_t begin, std::int64_t end) {
  using S = math::Signature<kOp, T>;
  using First = typename S::First;
  auto* const out = reinterpret_cast<Stored<typename S::Result>*>(operands[0]);
  const auto* const a = reinterpret_cast<const Stored<First>*>(operands[1]);
  const auto* const b = reinterpret_cast<const Stored<T>*>(operands[std::min(2, S::kInputs)]);
  const auto* const c = reinterpret_cast<const Stored<T>*>(operands[std::min(3, S::kInputs)]);
  const auto* const d = reinterpret_cast<const Stored<T>*>(operands[std::min(4, S::kInputs)]);
  PLAIT_INDEPENDENT
  for (std::int64_t i = begin; i < end; ++i) {
    out[i] = math::Formula<kOp>::of(math::Target<kFused, kTame>(), First(a[i]), T(b[i]), T(c[i]),
                                    T(d[i]));
  }
}

template <ElementwiseOp kOp, class T>
void map(std::byte* const* operands, std::int64_t count) {
  if constexpr (std::is_same_v<T, float> &&
                (math::takes_angle(kOp) || math::takes_remainder(kOp))) {
    constexpr std::int64_t kRun = 256;  // so that a rare input slows few others
    const auto* const a = reinterpret_cast<const float*>(operands[1]);
    const auto* const b =
        reinterpret_cast<const float*>(operands[math::Signature<kOp, T>::kInputs]);
    for (std::int64_t begin = 0; begin < count; begin += kRun) {
      const std::int64_t end = std::min(begin + kRun, count);
      int wild = 0;
      for (std::int64_t i = begin; i < end; ++i) wild += math::is_tame<kOp>(a[i], b[i]) ? 0 : 1;
      if (wild == 0) {
        map_range<kOp, T, true>(operands, begin, end);
      } else {
        map_range<kOp, T, false>(operands, begin, end);
      }
    }
  } else {
    map_range<kOp, T, false>(operands, 0, count);
  }
}

template <ElementwiseOp kOp, class T>
constexpr ElementwiseKernel kernel_or_null() {
  if constexpr (math::Signature<kOp, T>::kExists) return map<kOp, T>;
  return nullptr;
}

template <class T>
ElementwiseKernel choose_for(ElementwiseOp op) {
#define PLAIT_ROW(op, ...) kernel_or_null<ElementwiseOp::op, T>(),
  static constexpr ElementwiseKernel kKernels[] = {PLAIT_FOR_EACH_ELEMENTWISE_OP(PLAIT_ROW)};
#undef PLAIT_ROW
  return kKernels[static_cast<std::size_t>(op)];
}

ElementwiseKernel choose(ElementwiseOp op, ScalarType type) {
  return detail::dispatch_compute(type, [op]<class T>() { return choose_for<T>(op); });
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
plait::cpu::ElementwiseKernel plait::cpu::elementwise_kernel(detail::ElementwiseOp op,
                                                             ScalarType type) {
  return PLAIT_DISPATCH(choose)(op, type);
}
#endif
