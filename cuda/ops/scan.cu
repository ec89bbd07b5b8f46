// Running sums, and the positions that a mask marks, which are where its running sum goes up.

#include "core/src/ops/plan.h"
#include "cuda/device/launch.cuh"
#include "cuda/runtime/kernels.h"

namespace plait::detail::gpu {
namespace {

constexpr int kThreads = 128;

/// Calls `visit(i, sum of the terms up to i)`, with all the threads of the block. Each takes a
/// stretch of its own, and goes through it twice.
template <class Sum, class Term, class Visit>
__device__ void scan_in_block(std::int64_t length, Term term, Visit visit) {
  __shared__ Sum totals[kThreads];
  const std::int64_t share = ceil_div(length, kThreads);
  const std::int64_t begin = threadIdx.x * share;
  const std::int64_t end = begin + share < length ? begin + share : length;
  Sum sum = 0;
  for (std::int64_t i = begin; i < end; ++i) sum += term(i);
  totals[threadIdx.x] = sum;
  __syncthreads();
  sum = 0;
  for (unsigned other = 0; other < threadIdx.x && begin < end; ++other) sum += totals[other];
  for (std::int64_t i = begin; i < end; ++i) visit(i, sum += term(i));
  __syncthreads();
}

/// A block for each of a few long rows.
template <class Sum, class T>
__global__ void __launch_bounds__(kThreads) scan_rows_kernel(const ScanPlan plan) {
  for (std::int64_t row = blockIdx.x; row < plan.outer * plan.inner; row += gridDim.x) {
    const std::int64_t first = row / plan.inner * plan.length * plan.inner + row % plan.inner;
    scan_in_block<Sum>(
        plan.length,
        [&](std::int64_t i) { return reinterpret_cast<const T*>(plan.x)[first + i * plan.inner]; },
        [&](std::int64_t i, Sum sum) {
          reinterpret_cast<T*>(plan.out)[first + i * plan.inner] = static_cast<T>(sum);
        });
  }
}

/// A thread for each row.
template <class Sum, class T>
__global__ void __launch_bounds__(kThreads) scan_columns_kernel(const ScanPlan plan) {
  for_each_item(plan.outer * plan.inner, [&](std::int64_t row) {
    std::int64_t at = row / plan.inner * plan.length * plan.inner + row % plan.inner;
    Sum sum = 0;
    for (std::int64_t i = 0; i < plan.length; ++i, at += plan.inner) {
      reinterpret_cast<T*>(plan.out)[at] =
          static_cast<T>(sum += reinterpret_cast<const T*>(plan.x)[at]);
    }
  });
}

__global__ void __launch_bounds__(kThreads) positions_kernel(const PositionsPlan plan) {
  scan_in_block<std::int64_t>(
      plan.length, [&](std::int64_t i) { return plan.mask[i] != 0 ? 1 : 0; },
      [&](std::int64_t i, std::int64_t sum) {
        if (plan.mask[i] != 0 && sum <= plan.count) plan.positions[sum - 1] = i;
      });
}

template <class Sum, class T>
cudaError_t launch_scan(const ScanPlan& plan, cudaStream_t stream) {
  const std::int64_t rows = plan.outer * plan.inner;
  if (plan.length >= kThreads && plan.inner < kThreads) {
    return launch(scan_rows_kernel<Sum, T>, blocks_for(rows), kThreads, stream, plan);
  }
  return launch(scan_columns_kernel<Sum, T>, blocks_for(ceil_div(rows, kThreads)), kThreads, stream,
                plan);
}

}  // namespace

cudaError_t launch_plan(const ScanPlan& plan, cudaStream_t stream) {
  if (plan.type == kFloat32) return launch_scan<double, float>(plan, stream);
  if (plan.type == kFloat64) return launch_scan<double, double>(plan, stream);
  return launch_scan<std::uint64_t, std::uint64_t>(plan, stream);
}

cudaError_t launch_plan(const PositionsPlan& plan, cudaStream_t stream) {
  return launch(positions_kernel, 1, kThreads, stream, plan);
}

}  // namespace plait::detail::gpu
