#pragma once

#include <plait/tensor.h>

namespace plait::detail {

/// The codes of a quantized or bits tensor as unsigned integers; any other tensor itself.
inline Tensor as_numbers(const Tensor& t) {
  if (is_numeric_type(t.scalar_type())) return t;
  return t.reinterpret(t.element_size() == 1 ? kUInt8 : t.element_size() == 2 ? kUInt16 : kUInt32);
}

}  // namespace plait::detail
