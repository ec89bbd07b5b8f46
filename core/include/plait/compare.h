#pragma once

// The tensors may be on different devices. Both functions wait for a GPU.

#include <plait/attributes.h>
#include <plait/tensor.h>

namespace plait {

/// Whether the sizes and the exact values are the same, whatever the strides and numeric dtypes.
/// NaN equals nothing, and -0 equals 0. Raw codes compare only within one dtype.
PLAIT_API bool equal(const Tensor& a, const Tensor& b, const Context& context = {});

/// Whether `|a - b| <= atol + rtol * |b|` everywhere, in float64, after broadcasting.
/// An infinity is close only to itself.
PLAIT_API bool allclose(const Tensor& a, const Tensor& b, double rtol = 1e-5, double atol = 1e-8,
                        bool equal_nan = false, const Context& context = {});

}  // namespace plait
