// The products that neither few_rows.cu nor cuBLAS takes: any strides, and no memory to work in.

#include "cuda/device/launch.cuh"
#include "cuda/device/weights.cuh"
#include "cuda/matmul/epilogue.cuh"
#include "cuda/matmul/kernels.h"
#include "cuda/runtime/kernels.h"

namespace plait::detail::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarpLanes;

/// Whether the weight lies more like [N, K] than like [K, N].
__host__ __device__ bool lies_by_rows(const LinearPlan& plan) {
  return plan.outputs == 1 ||
         std::abs(plan.weight.data.first.step) <= std::abs(plan.weight.data.pitch);
}

/// For [N, K]: a warp for each output. Neighbouring warps take the same weights to other rows.
__global__ void __launch_bounds__(kThreads) dots_kernel(const __grid_constant__ LinearPlan plan) {
  const int lane = static_cast<int>(threadIdx.x % kWarpLanes);
  for (std::int64_t item = std::int64_t{blockIdx.x} * kWarps + threadIdx.x / kWarpLanes;
       item < plan.rows.numel * plan.outputs; item += std::int64_t{gridDim.x} * kWarps) {
    const std::int64_t row = item % plan.rows.numel;
    const std::int64_t column = item / plan.rows.numel;
    const float part =
        dot(WeightRow{plan.weight, column}, plan.rows.row(1, row), plan.inputs, lane, kWarpLanes);
    const float sum = across_warp(part, Plus());
    if (lane == 0) finish(plan, row, column, sum);
  }
}

// The narrowest strip that reads whole sectors of 16-bit weights, so as to have many blocks.
constexpr int kStrip = 16;
constexpr int kSlices = kThreads / kStrip;

/// For [K, N]: a block for each strip of outputs, whose threads share K out.
__global__ void __launch_bounds__(kThreads) sums_kernel(const __grid_constant__ LinearPlan plan) {
  __shared__ float parts[kSlices][kStrip];
  const unsigned place = threadIdx.x % kStrip;
  const unsigned slice = threadIdx.x / kStrip;
  for (std::int64_t item = blockIdx.x; item < plan.rows.numel * ceil_div(plan.outputs, kStrip);
       item += gridDim.x) {
    const std::int64_t row = item % plan.rows.numel;
    const std::int64_t column = item / plan.rows.numel * kStrip + place;
    const bool inside = column < plan.outputs;
    parts[slice][place] = inside ? dot(WeightRow{plan.weight, column}, plan.rows.row(1, row),
                                       plan.inputs, static_cast<int>(slice), kSlices)
                                 : 0;
    __syncthreads();
    if (slice == 0 && inside) {
      float sum = 0;
      for (const auto& part : parts) sum += part[place];
      finish(plan, row, column, sum);
    }
    __syncthreads();
  }
}

// A block computes a square tile of the output, and each thread a smaller square spread over it.
constexpr int kTile = 64;
constexpr int kTileDepth = 16;
constexpr int kSide = 16;  // threads
constexpr int kShare = kTile / kSide;
static_assert(kSide * kSide == kThreads && kTileDepth == kSide);

/// One element of padding keeps the writes along K in different banks.
using Tile = float[kTileDepth][kTile + 1];

__device__ void read_weights(Tile& tile, const LinearPlan& plan, std::int64_t first_column,
                             std::int64_t first_k) {
  // Neighbouring threads read neighbouring addresses.
  const bool along_k = lies_by_rows(plan);
#pragma unroll
  for (unsigned i = threadIdx.x; i < kTile * kTileDepth; i += kThreads) {
    const unsigned k = along_k ? i % kTileDepth : i / kTile;
    const unsigned column = along_k ? i / kTileDepth : i % kTile;
    const bool inside = first_column + column < plan.outputs && first_k + k < plan.inputs;
    tile[k][column] = inside ? read(plan.weight, first_column + column, first_k + k) : 0;
  }
}

__global__ void __launch_bounds__(kThreads)
    tiles_kernel(const __grid_constant__ LinearPlan plan, const std::int64_t first) {
  __shared__ Tile inputs;
  __shared__ Tile weights;
  const unsigned across = threadIdx.x % kSide;
  const unsigned down = threadIdx.x / kSide;
  const std::int64_t row_tiles = ceil_div(plan.rows.numel, kTile);
  for (std::int64_t item = blockIdx.x; item < row_tiles * ceil_div(plan.outputs - first, kTile);
       item += gridDim.x) {
    const std::int64_t first_row = item % row_tiles * kTile + down;
    const std::int64_t first_column = first + item / row_tiles * kTile;
    Row x[kShare];
#pragma unroll
    for (int i = 0; i < kShare; ++i) {
      if (first_row + i * kSide < plan.rows.numel) x[i] = plan.rows.row(1, first_row + i * kSide);
    }
    float sums[kShare][kShare] = {};
    double totals[kShare][kShare] = {};
    for (std::int64_t first_k = 0; first_k < plan.inputs; first_k += kTileDepth) {
#pragma unroll
      for (int i = 0; i < kShare; ++i) {
        const bool inside = x[i].data != nullptr && first_k + across < plan.inputs;
        inputs[across][down + i * kSide] = inside ? read(x[i], first_k + across) : 0;
      }
      read_weights(weights, plan, first_column, first_k);
      __syncthreads();
#pragma unroll
      for (int k = 0; k < kTileDepth; ++k) {
#pragma unroll
        for (int i = 0; i < kShare; ++i) {
#pragma unroll
          for (int j = 0; j < kShare; ++j) {
            sums[i][j] =
                fmaf(inputs[k][down + i * kSide], weights[k][across + j * kSide], sums[i][j]);
          }
        }
      }
      __syncthreads();
      if ((first_k + kTileDepth) % kTermsPerSum != 0) continue;
#pragma unroll
      for (int i = 0; i < kShare * kShare; ++i) {
        totals[i / kShare][i % kShare] += sums[i / kShare][i % kShare];
        sums[i / kShare][i % kShare] = 0;
      }
    }
#pragma unroll
    for (int i = 0; i < kShare; ++i) {
      const std::int64_t row = first_row + i * kSide;
      if (row >= plan.rows.numel) continue;
#pragma unroll
      for (int j = 0; j < kShare; ++j) {
        const std::int64_t column = first_column + across + j * kSide;
        if (column < plan.outputs)
          finish(plan, row, column, static_cast<float>(totals[i][j] + sums[i][j]));
      }
    }
  }
}

__global__ void __launch_bounds__(kThreads) bias_kernel(const __grid_constant__ LinearPlan plan) {
  for (std::int64_t row = blockIdx.x; row < plan.rows.numel; row += gridDim.x) {
    for (std::int64_t i = threadIdx.x; i < plan.outputs; i += kThreads) finish(plan, row, i, 0);
  }
}

}  // namespace

cudaError_t launch_tiles(const LinearPlan& plan, std::int64_t first, cudaStream_t stream) {
  const std::int64_t tiles =
      ceil_div(plan.rows.numel, kTile) * ceil_div(plan.outputs - first, kTile);
  return launch(tiles_kernel, blocks_for(tiles), kThreads, stream, plan, first);
}

cudaError_t launch_plan(const LinearPlan& plan, cudaStream_t stream) {
  const std::int64_t rows = plan.rows.numel;
  if (rows > kFewRows) return launch_tiles(plan, 0, stream);
  if (const auto result = launch_few_rows(plan, stream)) return *result;
  if (lies_by_rows(plan)) {
    return launch(dots_kernel, blocks_for(ceil_div(rows * plan.outputs, kWarps)), kThreads, stream,
                  plan);
  }
  return launch(sums_kernel, blocks_for(rows * ceil_div(plan.outputs, kStrip)), kThreads, stream,
                plan);
}

cudaError_t launch_bias(const LinearPlan& plan, cudaStream_t stream) {
  return launch(bias_kernel, blocks_for(plan.rows.numel), kThreads, stream, plan);
}

}  // namespace plait::detail::gpu
