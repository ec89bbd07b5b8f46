#pragma once

// The orderings of <plait/ops.h>. Equal values keep their order, -0 equals 0, and NaN is the
// largest.

#include <plait/attributes.h>
#include <plait/ops/operand.h>

#include <cstdint>

namespace plait {

/// `auto [values, indices] = topk(x, 5);`
struct ValuesAndIndices {
  Tensor values;
  /// int64: where each value lay along the axis.
  Tensor indices;
};

PLAIT_API ValuesAndIndices sort(const Tensor& x, std::int64_t dim = -1, bool descending = false,
                                const OpOptions& options = {});
PLAIT_API Tensor argsort(const Tensor& x, std::int64_t dim = -1, bool descending = false,
                         const OpOptions& options = {});

/// The first `k` of a sort, descending if `largest`.
PLAIT_API ValuesAndIndices topk(const Tensor& x, std::int64_t k, std::int64_t dim = -1,
                                bool largest = true, const OpOptions& options = {});

}  // namespace plait
