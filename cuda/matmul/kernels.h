#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <optional>

#include "core/src/matmul/plan.h"

namespace plait::detail::gpu {

/// Up to this many rows, a product waits on memory, and cuBLAS is not asked.
inline constexpr std::int64_t kFewRows = 8;

/// For at most `kFewRows` rows. Empty, with nothing launched, if the weight does not lie by aligned
/// rows, or those are longer than a model's.
[[nodiscard]] std::optional<cudaError_t> launch_few_rows(const LinearPlan& plan,
                                                         cudaStream_t stream);

/// plait's own product of many rows, for the output's columns from `first` on.
[[nodiscard]] cudaError_t launch_tiles(const LinearPlan& plan, std::int64_t first,
                                       cudaStream_t stream);

/// A matrix as the sum of `terms` matrices, which lie one below another in `data`. That is aligned
/// to 16 bytes, as are its rows. Several terms are bfloat16; three of them hold any float32.
struct Factor {
  Matrix data;
  std::int64_t rows;
  int terms;
};

/// Writes `x` to `factor`.
[[nodiscard]] cudaError_t launch_input_factor(const LinearPlan& plan, const Factor& factor,
                                              cudaStream_t stream);
/// Writes the weight's rows from `first` on.
[[nodiscard]] cudaError_t launch_weight_factor(const LinearPlan& plan, std::int64_t first,
                                               const Factor& factor, cudaStream_t stream);

/// The float32 products of each term of `x` with each of the weight's rows from `first` on.
struct TermProducts {
  Matrix data;
  std::int64_t first, columns;
  int input_terms, weight_terms;
};

/// Adds them up, and finishes those columns of the output.
[[nodiscard]] cudaError_t launch_epilogue(const LinearPlan& plan, const TermProducts& products,
                                          cudaStream_t stream);

/// Sets each row of the output to the bias.
[[nodiscard]] cudaError_t launch_bias(const LinearPlan& plan, cudaStream_t stream);

}  // namespace plait::detail::gpu
