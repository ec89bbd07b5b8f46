#pragma once

#include <plait/tensor.h>

namespace plait::detail::conversion {

/// Sums over the elements of what was quantized.
struct QuantizationError {
  void add(const QuantizationError& other);
  double relative_rms() const;

  double squared_errors = 0;
  double squared_values = 0;
  double largest = 0;
};

/// Both are contiguous float32.
QuantizationError measure(const Tensor& values, const Tensor& restored);

}  // namespace plait::detail::conversion
