#include "core/src/ops/plan.h"
#include "cuda/device/floats.cuh"
#include "cuda/device/launch.cuh"
#include "cuda/runtime/kernels.h"

namespace plait::detail::gpu {
namespace {

/// A block for each row.
__global__ void __launch_bounds__(kMostRowThreads)
    sum_rows_kernel(const __grid_constant__ ReducePlan plan) {
  __shared__ double shared[kMostRowThreads / kWarpLanes];
  for (std::int64_t row = blockIdx.x; row < plan.rows.numel; row += gridDim.x) {
    const double total = fold(plan.rows.row(1, row), plan.length, 0.0, Plus(), Itself(), shared);
    if (threadIdx.x == 0) write(plan.rows.row(0, row), 0, static_cast<float>(total));
  }
}

constexpr int kSlices = 8;
constexpr int kColumnThreads = kSlices * kWarpLanes;

/// For rows that lie side by side: a block for a warp's width of them, so that each load of a warp
/// is of neighbours. Its warps share the terms out. Left to aim at eight resident blocks, ptxas
/// spills.
__global__ void __launch_bounds__(kColumnThreads, 4)
    sum_columns_kernel(const __grid_constant__ ReducePlan plan) {
  __shared__ double parts[kSlices][kWarpLanes];
  const unsigned lane = threadIdx.x % kWarpLanes;
  const unsigned slice = threadIdx.x / kWarpLanes;
  for (std::int64_t item = blockIdx.x; item < ceil_div(plan.rows.numel, kWarpLanes);
       item += gridDim.x) {
    const std::int64_t row = item * kWarpLanes + lane;
    double total = 0;
    if (row < plan.rows.numel) {
      const Row x = plan.rows.row(1, row);
      for (std::int64_t i = slice; i < plan.length; i += kSlices) total += read(x, i);
    }
    parts[slice][lane] = total;
    __syncthreads();
    if (slice == 0 && row < plan.rows.numel) {
      for (int i = 1; i < kSlices; ++i) total += parts[i][lane];
      write(plan.rows.row(0, row), 0, static_cast<float>(total));
    }
    __syncthreads();
  }
}

__global__ void __launch_bounds__(kMostRowThreads)
    argmax_kernel(const __grid_constant__ ReducePlan plan) {
  __shared__ float shared[kMostRowThreads / kWarpLanes];
  __shared__ std::int64_t indices[kMostRowThreads / kWarpLanes];
  for (std::int64_t row = blockIdx.x; row < plan.rows.numel; row += gridDim.x) {
    const Row x = plan.rows.row(1, row);
    const float peak = fold(x, plan.length, -INFINITY, Larger(), Itself(), shared);
    std::int64_t index = threadIdx.x;
    for (; index < plan.length; index += blockDim.x) {
      const float value = read(x, index);
      if (value == peak || std::isnan(value)) break;
    }
    const auto earlier = [](std::int64_t a, std::int64_t b) { return a < b ? a : b; };
    index = across_block(index, earlier, indices);
    if (threadIdx.x == 0) store_as(plan.rows.row(0, row).data, index);
  }
}

}  // namespace

cudaError_t launch_plan(const ReducePlan& plan, cudaStream_t stream) {
  const RowLoop<2>& rows = plan.rows;
  const auto by_rows = [&](auto kernel) {
    return launch(kernel, blocks_for(rows.numel), threads_for_row(plan.length), stream, plan);
  };
  switch (plan.op) {
    case Reduction::Sum:
      if (rows.inner().size < kWarpLanes || !plan.rows_lie_side_by_side()) {
        return by_rows(sum_rows_kernel);
      }
      return launch(sum_columns_kernel, blocks_for(ceil_div(rows.numel, kWarpLanes)),
                    kColumnThreads, stream, plan);
    case Reduction::Argmax:
      return by_rows(argmax_kernel);
  }
  __builtin_unreachable();
}

}  // namespace plait::detail::gpu
