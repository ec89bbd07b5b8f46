#pragma once

// cuBLAS is hundreds of megabytes, so it is opened by the first product that can use it.

#include <plait/stream.h>

#include "cuda/matmul/kernels.h"

namespace plait::detail::gpu {

/// Opens it if that has not been tried.
bool has_cublas();

/// Enqueues the product on `bound`, whose GPU is current. Returns false, with the whole output
/// still to be written, if cuBLAS is not installed, has no memory to work in, or does not take
/// these dtypes, strides and options.
bool try_cublas(const LinearPlan& plan, const Stream& bound);

}  // namespace plait::detail::gpu
