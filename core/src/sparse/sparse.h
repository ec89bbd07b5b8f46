#pragma once

// What factories and copies need in order to handle sparse tensors too.

#include <plait/factories.h>
#include <plait/tensor.h>

#include <cstddef>
#include <cstdint>

namespace plait::detail {

/// With no entries. `device` is resolved; it and `dtype` take the place of those in `options`.
Tensor empty_sparse(const char* operation, ScalarType dtype, const Dims& sizes, Device device,
                    const TensorOptions& options);

/// A copy of a sparse tensor. `device` is resolved, and the dtypes convert.
Tensor copy_sparse(const Tensor& sparse, Device device, ScalarType dtype, const Context& context);

/// `sum[i] += terms[i]` on the host, for bool, uint64, float32 or float64.
void accumulate(ScalarType dtype, std::byte* sum, const std::byte* terms, std::int64_t count);

}  // namespace plait::detail
