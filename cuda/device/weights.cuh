#pragma once

// The exact values of a weight. Its format is a run-time value, so one kernel serves them all.

#include "core/src/quant/formats/table.h"
#include "core/src/quant/weight_view.h"
#include "cuda/device/elements.cuh"
#include "cuda/device/floats.cuh"

namespace plait::detail::gpu {

/// Value `k` of a row of blocks. A lambda would not compile for the host, as the dispatch must.
struct BlockValue {
  template <class F>
  PLAIT_HOST_DEVICE float operator()() const {
    const auto i = static_cast<int>(k % F::kValues);
    return BlockGroup<F>(row + k / F::kValues * F::kBytes, i / F::kGroup)[i];
  }

  const std::byte* row;
  std::int64_t k;
};

/// Not inlined, as it holds every format.
__device__ __attribute__((noinline)) inline float read_quantized(const WeightView& weight,
                                                                 std::int64_t n, std::int64_t k) {
  const Row row = weight.data.row(n);
  if (has_blocks(weight.format)) return dispatch_blocks(weight.format, BlockValue{row.data, k});
  const std::int64_t at = weight.scale_index(n, k);
  const float zero = weight.zero_points != nullptr ? weight.zero_points[at] : 0;
  return (read_as<float>(row, k) - zero) * weight.scales[at];
}

__device__ inline float read(const WeightView& weight, std::int64_t n, std::int64_t k) {
  return weight.format == WeightFormat::Dense ? read(weight.data.row(n), k)
                                              : read_quantized(weight, n, k);
}

/// A row of a weight, as `dot` takes it.
struct WeightRow {
  const WeightView& weight;
  std::int64_t n;
};

__device__ inline Run read_run(const WeightRow& row, std::int64_t first, std::int64_t length) {
  if (row.weight.format == WeightFormat::Dense) {
    return read_run(row.weight.data.row(row.n), first, length);
  }
  Run run;
#pragma unroll
  for (int i = 0; i < Run::kLength; ++i) {
    run.values[i] = first + i < length ? read_quantized(row.weight, row.n, first + i) : 0;
  }
  return run;
}

}  // namespace plait::detail::gpu
