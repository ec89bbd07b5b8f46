// Batches of products, in any compute type: a block for each square tile of a result.

#include "core/src/matmul/plan.h"
#include "core/src/ops/math/complex.h"
#include "cuda/device/elements.cuh"
#include "cuda/device/launch.cuh"
#include "cuda/runtime/kernels.h"

namespace plait::detail::gpu {
namespace {

constexpr int kSide = 16;

template <class T>
__global__ void __launch_bounds__(kSide* kSide, 2)
    matmul_kernel(const __grid_constant__ MatmulPlan plan, const std::int64_t tiles) {
  __shared__ T left[kSide][kSide];
  __shared__ T right[kSide][kSide];
  const unsigned across = threadIdx.x % kSide;
  const unsigned down = threadIdx.x / kSide;
  const std::int64_t row_tiles = ceil_div(plan.rows, kSide);
  const std::int64_t column_tiles = ceil_div(plan.columns, kSide);
  for (std::int64_t tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    const std::int64_t index = tile / column_tiles / row_tiles;
    const std::int64_t row = tile / column_tiles % row_tiles * kSide + down;
    const std::int64_t column = tile % column_tiles * kSide + across;
    const Matrix a = plan.matrix(1, index);
    const Matrix b = plan.matrix(2, index);
    // In float32, the error of a long sum would keep growing.
    using Total = std::conditional_t<std::is_same_v<T, float>, double, T>;
    Total total = Total();
    for (std::int64_t k = 0; k < plan.depth; k += kSide) {
      const bool has_left = row < plan.rows && k + across < plan.depth;
      const bool has_right = column < plan.columns && k + down < plan.depth;
      // Adding 0 also has the simulator see a store, where it would miss a call's result.
      left[down][across] = math::plus(T(), has_left ? read_as<T>(a.row(row), k + across) : T());
      right[down][across] = math::plus(T(), has_right ? read_as<T>(b.row(k + down), column) : T());
      __syncthreads();
      T sum = T();
      for (int i = 0; i < kSide; ++i) {
        sum = math::plus(sum, math::times(left[down][i], right[i][across]));
      }
      total = math::plus(total, static_cast<Total>(sum));
      __syncthreads();
    }
    if (row < plan.rows && column < plan.columns) {
      write_from(plan.matrix(0, index).row(row), column, static_cast<T>(total));
    }
  }
}

}  // namespace

cudaError_t launch_plan(const MatmulPlan& plan, cudaStream_t stream) {
  const std::int64_t tiles =
      plan.batch.numel * ceil_div(plan.rows, kSide) * ceil_div(plan.columns, kSide);
  return dispatch_product(plan.type, [&]<class T>() {
    return launch(matmul_kernel<T>, blocks_for(tiles), kSide * kSide, stream, plan, tiles);
  });
}

}  // namespace plait::detail::gpu
