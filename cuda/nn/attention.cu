// A block for each query, which goes through the keys a tile at a time with a running softmax. A
// thread scores one key of the tile, and then sums one column of its values.

#include <cfloat>

#include "core/src/nn/plan.h"
#include "cuda/device/floats.cuh"
#include "cuda/device/launch.cuh"
#include "cuda/runtime/kernels.h"

namespace plait::detail::gpu {
namespace {

constexpr int kThreads = 128;
// In place of a weight: the value must not even be read, as it may be NaN.
constexpr float kHidden = -1;

/// `columns` of the output go to one block. If they are fewer than its threads, the rest help, each
/// with some of the keys.
__global__ void __launch_bounds__(kThreads)
    attention_kernel(const __grid_constant__ AttentionPlan plan, std::int64_t items, int columns) {
  __shared__ float weights[kThreads];
  __shared__ float shared[kThreads / kWarpLanes];
  const int thread = static_cast<int>(threadIdx.x);
  const std::int64_t strips = ceil_div(plan.value_size, columns);
  for (std::int64_t item = blockIdx.x; item < items; item += gridDim.x) {
    const std::int64_t column = item % strips * columns + thread % columns;
    const std::int64_t index = item / strips % plan.queries;
    const std::int64_t head = item / strips / plan.queries % plan.heads;
    const std::int64_t entry = item / strips / plan.queries / plan.heads;
    const Row query = plan.query.at(entry, head).row(index);
    const Matrix keys = plan.key.at(entry, head / plan.heads_per_group);
    const Matrix values = plan.value.at(entry, head / plan.heads_per_group);
    const Row mask = plan.key_mask.row(entry);
    const std::int64_t seen = plan.keys_seen_by(index);
    const std::int64_t passed = plan.keys_passed_by(index);
    const Row bias = plan.bias.at(entry, head).row(index);

    float peak = -FLT_MAX;
    float total = 0;
    float sum = 0;
    for (std::int64_t first = passed > 0 ? passed : 0; first < seen; first += kThreads) {
      const std::int64_t key = first + thread;
      const bool shown =
          key < seen && (mask.data == nullptr || *mask.from(key).data != std::byte{0});
      float score = shown ? plan.scale * dot(query, keys.row(key), plan.key_size, 0, 1) : -INFINITY;
      if (shown && plan.softcap != 0) score = plan.softcap * tanhf(score);
      if (shown && bias.data != nullptr) score += read(bias, key);
      const float new_peak = Larger()(peak, across_block(score, Larger(), shared));
      const float shrink = expf(peak - new_peak);
      const float weight = expf(score - new_peak);
      peak = new_peak;
      total = total * shrink + weight;
      sum *= shrink;
      weights[thread] = shown ? weight : kHidden;
      __syncthreads();
      if (column >= plan.value_size) continue;
      for (int i = thread / columns; i < kThreads && first + i < seen; i += kThreads / columns) {
        if (weights[i] != kHidden) sum = fmaf(weights[i], read(values.row(first + i), column), sum);
      }
    }

    total = across_block(total, Plus(), shared);
    weights[thread] = sum;
    __syncthreads();
    if (thread < columns && column < plan.value_size) {
      for (int i = thread + columns; i < kThreads; i += columns) sum += weights[i];
      write(plan.out.at(entry, head).row(index), column, total != 0 ? sum / total : 0);
    }
  }
}

}  // namespace

cudaError_t launch_plan(const AttentionPlan& plan, cudaStream_t stream) {
  int columns = kThreads;
  while (columns > kWarpLanes && columns / 2 >= plan.value_size) columns /= 2;
  const std::int64_t items =
      plan.batch * plan.heads * plan.queries * ceil_div(plan.value_size, columns);
  return launch(attention_kernel, blocks_for(items), kThreads, stream, plan, items, columns);
}

}  // namespace plait::detail::gpu
