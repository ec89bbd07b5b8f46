#pragma once

// The left side of a convolution, read from its image.

#include "core/src/matmul/windows.h"
#include "cpu/matmul/driver.h"

namespace plait::cpu {

/// Writes the strip's rows and depth of its windows to `out`, as adjacent floats.
void gather_windows(const Matrix& out, const Block& strip);

/// For one channel in each group, and one filter. The product has no batch, and a column for each.
void multiply_depthwise(const Product& product, const Context& context);

/// For `Windows::is_winograd`. The product's depth is that of one point.
void multiply_by_winograd(const Product& product, const Context& context);

}  // namespace plait::cpu
