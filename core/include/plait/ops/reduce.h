#pragma once

// The reductions of <plait/ops.h>. `dims` is one axis or several, and `{}` means all. They are left
// out of the result, or with `keepdim` have size 1. Sums of floats are pairwise.

#include <plait/attributes.h>
#include <plait/ops/operand.h>

#include <cstdint>

namespace plait {

/// These two give int64 for bool and for integers, except uint64.
PLAIT_API Tensor sum(const Tensor& x, const Dims& dims = {}, bool keepdim = false,
                     const OpOptions& options = {});
PLAIT_API Tensor prod(const Tensor& x, const Dims& dims = {}, bool keepdim = false,
                      const OpOptions& options = {});

/// These four refuse an empty axis. NaN is both the largest and the smallest.
PLAIT_API Tensor amax(const Tensor& x, const Dims& dims = {}, bool keepdim = false,
                      const OpOptions& options = {});
PLAIT_API Tensor amin(const Tensor& x, const Dims& dims = {}, bool keepdim = false,
                      const OpOptions& options = {});
/// The first place, as int64. Several axes count as one, in row-major order.
PLAIT_API Tensor argmax(const Tensor& x, const Dims& dims = {}, bool keepdim = false,
                        const OpOptions& options = {});
PLAIT_API Tensor argmin(const Tensor& x, const Dims& dims = {}, bool keepdim = false,
                        const OpOptions& options = {});

/// These two give bool.
PLAIT_API Tensor any(const Tensor& x, const Dims& dims = {}, bool keepdim = false,
                     const OpOptions& options = {});
PLAIT_API Tensor all(const Tensor& x, const Dims& dims = {}, bool keepdim = false,
                     const OpOptions& options = {});

// The rest give float32 for bool and for integers.

PLAIT_API Tensor mean(const Tensor& x, const Dims& dims = {}, bool keepdim = false,
                      const OpOptions& options = {});
/// The squared distances from the mean, summed in float64, over their count less `correction`.
PLAIT_API Tensor var(const Tensor& x, const Dims& dims = {}, double correction = 1,
                     bool keepdim = false, const OpOptions& options = {});
/// The square root of that: PyTorch's `std`.
PLAIT_API Tensor stddev(const Tensor& x, const Dims& dims = {}, double correction = 1,
                        bool keepdim = false, const OpOptions& options = {});
/// The vector norm of order `p`, which may be 0 or an infinity.
PLAIT_API Tensor norm(const Tensor& x, double p = 2, const Dims& dims = {}, bool keepdim = false,
                      const OpOptions& options = {});
PLAIT_API Tensor logsumexp(const Tensor& x, const Dims& dims = {}, bool keepdim = false,
                           const OpOptions& options = {});

// Along one axis, keeping the sizes.

PLAIT_API Tensor softmax(const Tensor& x, std::int64_t dim, const OpOptions& options = {});
PLAIT_API Tensor log_softmax(const Tensor& x, std::int64_t dim, const OpOptions& options = {});
/// Its dtype is that of `sum`. Floats are added in float64.
PLAIT_API Tensor cumsum(const Tensor& x, std::int64_t dim, const OpOptions& options = {});

}  // namespace plait
