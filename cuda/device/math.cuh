#pragma once

// What the formulas of core/src/ops/table.h may use. cpu/simd/math-inl.h says what each does.

#include <cfloat>
#include <cmath>

namespace plait::detail::gpu {

__device__ inline float constant(float value) { return value; }
__device__ inline float mul_add(float a, float b, float c) { return fmaf(a, b, c); }
__device__ inline float sigmoid(float x) { return 1 / (1 + expf(-x)); }
__device__ inline float normal_cdf(float x) { return 0.5F * erfcf(-0.707106781F * x); }
__device__ inline float gate(float x, float share) { return fmaxf(x, -FLT_MAX) * share; }

}  // namespace plait::detail::gpu
