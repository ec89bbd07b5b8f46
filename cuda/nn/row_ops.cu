// The operations that work on one row at a time.

#include "cuda/device/floats.cuh"
#include "cuda/device/launch.cuh"
#include "cuda/nn/kernels.h"

namespace plait::detail::gpu {
namespace {

constexpr int kMostThreads = 512;
// Elements for each thread, where a row has enough: its address is then found once for several.
constexpr int kItemsPerThread = 4;

__device__ float sigmoid(float x) { return 1 / (1 + expf(-x)); }

__device__ float activate(RowOp op, float x) {
  if (op == RowOp::Gelu) return 0.5F * x * erfcf(-0.707106781F * x);
  if (op == RowOp::Silu) return x * sigmoid(x);
  // (1 + tanh u) / 2 is sigmoid(2 u), which does not cancel where u is negative.
  return x * sigmoid(1.59576912F * x * (1 + 0.044715F * x * x));
}

__device__ void rotate(const RowPlan& plan, const Row& out, const Row& x, std::int64_t position,
                       std::int64_t pair) {
  // Whole turns are taken off in float64, since a float32 angle is too coarse at late positions.
  const std::int64_t pairs = plan.length / 2;
  const double frequency =
      exp2(-log2(plan.parameter) * static_cast<double>(pair) / static_cast<double>(pairs));
  const double turns = static_cast<double>(position) * frequency * 0.15915494309189535;
  float sine = 0;
  float cosine = 0;
  sincospif(static_cast<float>(2 * (turns - rint(turns))), &sine, &cosine);
  const std::int64_t first = plan.op == RowOp::Rope ? pair : 2 * pair;
  const std::int64_t second = first + (plan.op == RowOp::Rope ? pairs : 1);
  const float a = read(x, first);
  const float b = read(x, second);
  write(out, first, a * cosine - b * sine);
  write(out, second, b * cosine + a * sine);
}

/// A block takes a piece of a row. `length` counts elements, or for a rotation pairs.
__global__ void __launch_bounds__(kMostThreads)
    element_kernel(const __grid_constant__ RowPlan plan, std::int64_t length,
                   std::int64_t per_row) {
  for (std::int64_t item = blockIdx.x; item < plan.rows.count * per_row; item += gridDim.x) {
    const Row out = plan.rows.row(0, item / per_row);
    const Row a = plan.rows.row(1, item / per_row);
    const Row b = plan.rows.row(2, item / per_row);
    std::int64_t i = item % per_row * blockDim.x * kItemsPerThread + threadIdx.x;
    for (int turn = 0; turn < kItemsPerThread && i < length; ++turn, i += blockDim.x) {
      if (plan.op == RowOp::Add) {
        write(out, i, read(a, i) + read(b, i));
      } else if (plan.op == RowOp::Mul) {
        write(out, i, read(a, i) * read(b, i));
      } else if (plan.op == RowOp::Embedding) {
        const std::int64_t id = a.integer();
        write(out, i, id >= 0 && id < plan.table_rows ? read(plan.table.row(id), i) : NAN);
      } else if (plan.op == RowOp::Rope || plan.op == RowOp::RopeInterleaved) {
        rotate(plan, out, a, b.integer(), i);
      } else {
        write(out, i, activate(plan.op, read(a, i)));
      }
    }
  }
}

/// Combines `term(element)` over a row, with all the threads of the block.
template <class Combine, class Term>
__device__ float fold(const Row& x, std::int64_t length, float start, Combine combine, Term term,
                      float* shared) {
  float value = start;
  for (std::int64_t i = threadIdx.x; i < length; i += blockDim.x) {
    value = combine(value, term(read(x, i)));
  }
  return across_block(value, combine, shared);
}

struct Itself {
  __device__ float operator()(float value) const { return value; }
};

__global__ void __launch_bounds__(kMostThreads)
    normalize_kernel(const __grid_constant__ RowPlan plan) {
  __shared__ float shared[kMostThreads / kWarpLanes];
  const Row& weight = plan.rows.operands[2].first;
  const Row& bias = plan.rows.operands[3].first;
  const auto count = static_cast<float>(plan.length);
  const auto eps = static_cast<float>(plan.parameter);
  const bool softmax = plan.op == RowOp::Softmax;
  for (std::int64_t row = blockIdx.x; row < plan.rows.count; row += gridDim.x) {
    const Row out = plan.rows.row(0, row);
    const Row x = plan.rows.row(1, row);
    float shift = 0;
    if (softmax) shift = fold(x, plan.length, -INFINITY, Larger(), Itself(), shared);
    if (plan.op == RowOp::LayerNorm)
      shift = fold(x, plan.length, 0, Plus(), Itself(), shared) / count;
    const auto term = [&](float v) {
      return softmax ? expf(v - shift) : (v - shift) * (v - shift);
    };
    float norm = fold(x, plan.length, 0, Plus(), term, shared);
    if (!softmax) {
      norm = plan.op == RowOp::L2Normalize ? Larger()(sqrtf(norm), eps) : sqrtf(norm / count + eps);
    }
    const float factor = 1 / norm;
    for (std::int64_t i = threadIdx.x; i < plan.length; i += blockDim.x) {
      float value = (softmax ? term(read(x, i)) : read(x, i) - shift) * factor;
      if (weight.data != nullptr) value *= read(weight, i);
      if (bias.data != nullptr) value += read(bias, i);
      write(out, i, value);
    }
  }
}

__global__ void __launch_bounds__(kMostThreads)
    reduce_kernel(const __grid_constant__ RowPlan plan) {
  __shared__ float shared[kMostThreads / kWarpLanes];
  __shared__ std::int64_t indices[kMostThreads / kWarpLanes];
  for (std::int64_t row = blockIdx.x; row < plan.rows.count; row += gridDim.x) {
    const Row out = plan.rows.row(0, row);
    const Row x = plan.rows.row(1, row);
    if (plan.op == RowOp::Sum) {
      const float total = fold(x, plan.length, 0, Plus(), Itself(), shared);
      if (threadIdx.x == 0) write(out, 0, total);
      continue;
    }
    const float peak = fold(x, plan.length, -INFINITY, Larger(), Itself(), shared);
    std::int64_t index = threadIdx.x;
    for (; index < plan.length; index += blockDim.x) {
      const float value = read(x, index);
      if (value == peak || std::isnan(value)) break;
    }
    const auto earlier = [](std::int64_t a, std::int64_t b) { return a < b ? a : b; };
    index = across_block(index, earlier, indices);
    if (threadIdx.x == 0) store_as(out.data, index);
  }
}

/// Whole warps.
unsigned threads_for(std::int64_t length) {
  const std::int64_t warps = pieces_in(length, kWarpLanes * kItemsPerThread);
  return static_cast<unsigned>(
      std::clamp<std::int64_t>(warps * kWarpLanes, kWarpLanes, kMostThreads));
}

}  // namespace

cudaError_t launch_rows(const RowPlan& plan, cudaStream_t stream) {
  const bool rotates = plan.op == RowOp::Rope || plan.op == RowOp::RopeInterleaved;
  const std::int64_t length = rotates ? plan.length / 2 : plan.length;
  const unsigned threads = threads_for(length);
  if (rotates || plan.op <= RowOp::Embedding) {
    const std::int64_t per_row = pieces_in(length, threads * kItemsPerThread);
    return launch(element_kernel, blocks_for(plan.rows.count * per_row), threads, stream, plan,
                  length, per_row);
  }
  return launch(plan.op >= RowOp::Sum ? reduce_kernel : normalize_kernel,
                blocks_for(plan.rows.count), threads, stream, plan);
}

}  // namespace plait::detail::gpu
