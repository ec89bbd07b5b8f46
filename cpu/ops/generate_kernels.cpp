#include "core/src/ops/math/generate.h"
#include "cpu/ops/kernels.h"
#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/ops/generate_kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "cpu/simd/formulas-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

namespace math = detail::math;

template <detail::Generated kKind, class T>
void generate(std::byte* out, const detail::GeneratePlan& shared, std::int64_t first,
              std::int64_t count) {
  const detail::GeneratePlan plan = shared;  // which the output cannot alias
  for (std::int64_t i = 0; i < count; ++i) {
    reinterpret_cast<T*>(out)[i] =
        math::generated<kKind, T>(math::Target<kFused>(), plan, first + i);
  }
}

GenerateKernel choose(const detail::GeneratePlan& plan) {
  return math::with_generated(
      plan, []<detail::Generated kKind, class T>() { return &generate<kKind, T>; });
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
plait::cpu::GenerateKernel plait::cpu::generate_kernel(const detail::GeneratePlan& plan) {
  return PLAIT_DISPATCH(choose)(plan);
}
#endif
