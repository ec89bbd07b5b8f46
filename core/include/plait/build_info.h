#pragma once

#include <plait/attributes.h>

#include <string>
#include <vector>

namespace plait {

/// The library's version, such as `0.1.0`.
PLAIT_API std::string version();

/// The instruction set that the CPU kernels use, such as `AVX2`: what `set_simd_target` was last
/// given, or else the best one that is not above the environment variable PLAIT_MAX_ISA.
PLAIT_API std::string simd_target();

/// Those that are both compiled in and supported here, best first.
PLAIT_API std::vector<std::string> simd_targets();

/// Chooses one of those for the whole process, or throws. It is for testing and timing them: the
/// last bits of arithmetic depend on it.
PLAIT_API void set_simd_target(const std::string& name);

}  // namespace plait
