// The operations that a block does for one row at a time.

#include "core/src/nn/plan.h"
#include "cuda/device/floats.cuh"
#include "cuda/device/launch.cuh"
#include "cuda/device/weights.cuh"
#include "cuda/runtime/kernels.h"

namespace plait::detail::gpu {
namespace {

__global__ void __launch_bounds__(kMostRowThreads)
    embedding_kernel(const __grid_constant__ EmbeddingPlan plan) {
  for (std::int64_t row = blockIdx.x; row < plan.rows.numel; row += gridDim.x) {
    const Row out = plan.rows.row(0, row);
    const std::int64_t id = plan.rows.row(1, row).integer();
    for (std::int64_t i = threadIdx.x; i < plan.length; i += blockDim.x) {
      write(out, i, id >= 0 && id < plan.table_rows ? read(plan.table, id, i) : NAN);
    }
  }
}

__global__ void __launch_bounds__(kMostRowThreads)
    rope_kernel(const __grid_constant__ RopePlan plan) {
  for (std::int64_t row = blockIdx.x; row < plan.rows.numel; row += gridDim.x) {
    const Row out = plan.rows.row(0, row);
    const Row x = plan.rows.row(1, row);
    const auto position = static_cast<double>(plan.rows.row(2, row).integer());
    for (std::int64_t pair = threadIdx.x; pair < plan.pairs; pair += blockDim.x) {
      // Whole cycles are taken off in float64, since a float32 angle is too coarse at late
      // positions.
      const double frequency =
          exp2(-log2(plan.theta) * static_cast<double>(pair) / static_cast<double>(plan.pairs));
      const double cycles = plan.divided(position * frequency, pair) * 0.15915494309189535;
      float sine = 0;
      float cosine = 0;
      sincospif(static_cast<float>(2 * (cycles - rint(cycles))), &sine, &cosine);
      const std::int64_t first = plan.interleaved ? 2 * pair : pair;
      const std::int64_t second = first + (plan.interleaved ? 1 : plan.pairs);
      const float a = read(x, first) * static_cast<float>(plan.magnitude);
      const float b = read(x, second) * static_cast<float>(plan.magnitude);
      write(out, first, a * cosine - b * sine);
      write(out, second, b * cosine + a * sine);
    }
  }
}

__device__ void softmax(const NormalizePlan& plan, const Row& out, const Row& x) {
  __shared__ float shared[kMostRowThreads / kWarpLanes];
  const float peak = fold(x, plan.length, -INFINITY, Larger(), Itself(), shared);
  const auto term = [&](float value) { return expf(value - peak); };
  const float total = fold(x, plan.length, 0.F, Plus(), term, shared);
  const bool is_log = plan.op == Normalization::LogSoftmax;
  const float factor = is_log ? logf(total) : 1 / total;
  for (std::int64_t i = threadIdx.x; i < plan.length; i += blockDim.x) {
    write(out, i, is_log ? read(x, i) - peak - factor : term(read(x, i)) * factor);
  }
}

/// `Σ (x - shift)`, or the sum of the squares. In float64 no square overflows or vanishes.
template <bool Squares>
__device__ double total_of(const NormalizePlan& plan, const Row& x, double shift) {
  __shared__ double shared[kMostRowThreads / kWarpLanes];
  const auto term = [&](double v) { return Squares ? (v - shift) * (v - shift) : v - shift; };
  return fold(x, plan.length, 0.0, Plus(), term, shared);
}

__device__ void standardize(const NormalizePlan& plan, const Row& out, const Row& x, double mean,
                            double norm) {
  const double factor = 1 / norm;
  for (std::int64_t i = threadIdx.x; i < plan.length; i += blockDim.x) {
    auto value = static_cast<float>((read(x, i) - mean) * factor);
    if (plan.weight.data != nullptr) value *= read(plan.weight, i);
    if (plan.bias.data != nullptr) value += read(plan.bias, i);
    write(out, i, value);
  }
}

__device__ void normalize(const NormalizePlan& plan, const Row& out, const Row& x) {
  const auto count = static_cast<double>(plan.length);
  double mean = 0;
  double norm = 0;
  switch (plan.op) {
    case Normalization::LayerNorm:
      mean = read(x, 0);  // measured from here, equal values give it exactly
      mean += total_of<false>(plan, x, mean) / count;
      norm = sqrt(total_of<true>(plan, x, mean) / count + plan.eps);
      break;
    case Normalization::RmsNorm:
      norm = sqrt(total_of<true>(plan, x, 0) / count + plan.eps);
      break;
    case Normalization::L2Normalize:
      norm = Larger()(sqrt(total_of<true>(plan, x, 0)), plan.eps);
      break;
    case Normalization::Softmax:
    case Normalization::LogSoftmax:
      return softmax(plan, out, x);
  }
  standardize(plan, out, x, mean, norm);
}

__global__ void __launch_bounds__(kMostRowThreads)
    normalize_kernel(const __grid_constant__ NormalizePlan plan) {
  for (std::int64_t row = blockIdx.x; row < plan.rows.numel; row += gridDim.x) {
    normalize(plan, plan.rows.row(0, row), plan.rows.row(1, row));
  }
}

}  // namespace

cudaError_t launch_plan(const EmbeddingPlan& plan, cudaStream_t stream) {
  return launch(embedding_kernel, blocks_for(plan.rows.numel), threads_for_row(plan.length), stream,
                plan);
}

cudaError_t launch_plan(const RopePlan& plan, cudaStream_t stream) {
  return launch(rope_kernel, blocks_for(plan.rows.numel), threads_for_row(plan.pairs), stream,
                plan);
}

cudaError_t launch_plan(const NormalizePlan& plan, cudaStream_t stream) {
  return launch(normalize_kernel, blocks_for(plan.rows.numel), threads_for_row(plan.length), stream,
                plan);
}

}  // namespace plait::detail::gpu
