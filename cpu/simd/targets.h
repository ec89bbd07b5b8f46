#pragma once

// Comes before any Highway header, in every file that has one.
//
// The kernels are compiled for vectors of at most 32 bytes and of a size known at compile time:
// AVX2, SSE4, NEON and the portable baseline. Their shapes do not suit AVX-512; transposes keep
// vectors in arrays, which SVE and RVV forbid; and hardly a machine has SSSE3 without SSE4. Highway
// gives better targets lower bits, which lets this hold for the targets of its later versions too.
#define HWY_DISABLED_TARGETS ((HWY_AVX2 - 1) | HWY_SSSE3 | PLAIT_SCALABLE_TARGETS)
#define PLAIT_SCALABLE_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)

#include <hwy/targets.h>

#include "cpu/simd/chosen_target.h"

/// The function `name` as compiled for the chosen target.
///
/// Highway's own dispatch will not do in a library. Its choice is one global, which the host
/// program may set, and it reads that with inline functions that depend on each file's targets, of
/// which the linker keeps any one copy.
#if (HWY_TARGETS & (HWY_TARGETS - 1)) == 0
#define PLAIT_DISPATCH(name) (::plait::cpu::chosen_target(), HWY_STATIC_DISPATCH(name))
#else
#define PLAIT_DISPATCH(name)                                                               \
  [] {                                                                                     \
    static constexpr decltype(&HWY_STATIC_DISPATCH(name)) kTable[] = {                     \
        nullptr, HWY_CHOOSE_TARGET_LIST(name), HWY_CHOOSE_FALLBACK(name)};                 \
    return kTable[__builtin_ctzll(HWY_CHOSEN_TARGET_SHIFT(::plait::cpu::chosen_target()) | \
                                  HWY_CHOSEN_TARGET_MASK_SCALAR)];                         \
  }()
#endif

// Highway's assertions are all that would still call into its library, which plait does not link.
#if HWY_IS_DEBUG_BUILD
#undef HWY_ABORT
#define HWY_ABORT(...) __builtin_trap()
#endif
