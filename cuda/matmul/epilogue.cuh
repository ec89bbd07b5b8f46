#pragma once

// What `linear` does with a finished sum.

#include "core/src/matmul/plan.h"
#include "core/src/ops/math/formulas.h"
#include "cuda/device/floats.cuh"

namespace plait::detail::gpu {

template <ElementwiseOp kOp>
__device__ float apply(float value) {
  return math::Formula<kOp>::of(math::Target<true>(), value, 0.0F, 0.0F, 0.0F);
}

__device__ inline float activate(nn::Activation activation, float value) {
  switch (activation) {
    case nn::Activation::None:
      break;
    case nn::Activation::Relu:
      return apply<ElementwiseOp::Maximum>(value);
    case nn::Activation::Gelu:
      return apply<ElementwiseOp::Gelu>(value);
    case nn::Activation::GeluTanh:
      return apply<ElementwiseOp::GeluTanh>(value);
    case nn::Activation::Silu:
      return apply<ElementwiseOp::Silu>(value);
  }
  return value;
}

/// From a sum to its output. Only this thread touches that, so it may be an input here too.
__device__ __attribute__((noinline)) inline void finish(const LinearPlan& plan, std::int64_t row,
                                                        std::int64_t column, float value) {
  if (plan.bias.data != nullptr) value += read(plan.bias, column);
  value = activate(plan.activation, value);
  if (plan.rows.data[2] != nullptr) value *= read(plan.rows.row(2, row), column);
  if (plan.rows.data[3] != nullptr) value += read(plan.rows.row(3, row), column);
  write(plan.rows.row(0, row), column, value);
}

}  // namespace plait::detail::gpu
