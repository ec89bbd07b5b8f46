// What loops over the formulas of core/src/ops/math/ need. Included once per instruction set.

#if defined(PLAIT_FORMULAS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_FORMULAS_INL_H
#undef PLAIT_FORMULAS_INL_H
#else
#define PLAIT_FORMULAS_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <type_traits>

/// Before a loop: no pass reads what another writes.
#undef PLAIT_INDEPENDENT
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed"  // a loop that calls the C library stays as it is
#define PLAIT_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define PLAIT_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace plait::cpu::HWY_NAMESPACE {

inline constexpr bool kFused = HWY_TARGET == HWY_AVX2 || HWY_ARCH_ARM_A64;

/// Any byte but 0 is true.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;

}  // namespace plait::cpu::HWY_NAMESPACE

#endif
