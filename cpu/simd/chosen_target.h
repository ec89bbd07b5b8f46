#pragma once

#include <cstdint>

namespace plait::cpu {

/// Highway's bit for the instruction set that the kernels use. The first call reads PLAIT_MAX_ISA,
/// and throws if that is bad.
std::int64_t chosen_target();

}  // namespace plait::cpu
