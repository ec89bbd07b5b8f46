#pragma once

#include <plait/dims.h>
#include <plait/quantize.h>

namespace plait::detail {

/// A granularity applied to values of certain sizes.
struct Blocking {
  Dims block;        // for each axis of the values; at least 1
  Dims counts;       // of blocks, likewise
  Dims scale_sizes;  // `counts` as users see it
};

/// Throws, in the name of `operation`, if the values lack an axis that `granularity` names.
Blocking apply_granularity(const char* operation, const Granularity& granularity,
                           const Dims& sizes);

/// The same, and throws unless `quantize` would take the scales and zero points.
Blocking check_params(const char* operation, const QuantParams& params, ScalarType code_dtype,
                      const Dims& sizes, const Context& context);

}  // namespace plait::detail
