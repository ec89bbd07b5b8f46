#pragma once

#include <plait/tensor.h>

#include <cstdint>

namespace plait::detail::conversion {

/// How many of `values`, a contiguous floating tensor, are too large for the floating `dtype`:
/// those that round past its largest value, and infinities if it has none.
std::int64_t count_overflows(const Tensor& values, ScalarType dtype);

/// Whether `from` has finite values that are too large for `to`.
bool can_overflow(ScalarType from, ScalarType to);

}  // namespace plait::detail::conversion
