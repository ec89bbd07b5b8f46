#pragma once

#include <plait/attributes.h>
#include <plait/ops/operand.h>

namespace plait {

/// [.., M, K] times [.., K, N], with the leading axes broadcast and the dtypes promoted. A vector
/// counts as a row on the left and as a column on the right, and its axis is left out of the
/// result.
PLAIT_API Tensor matmul(const Tensor& a, const Tensor& b, const OpOptions& options = {});

}  // namespace plait
