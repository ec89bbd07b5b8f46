// The range of each block. A thread keeps widening one range while its values stay in one block, so
// that few updates reach memory. Those are integer maxima, whose order does not matter.

#include "cuda/device/launch.cuh"
#include "cuda/quant/block_grid.cuh"
#include "cuda/runtime/kernels.h"

namespace plait::detail::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xffffffff;

// Along rows, a warp takes 2048 adjacent values in this many passes. Down columns, a thread takes
// this many rows. Either way a long block costs an atomic update for every few dozen values at
// most.
constexpr int kItemsPerThread = 8;
constexpr int kRowsPerThread = 64;

struct RangeJob {
  GridIndexer grid;
  ScalarType dtype;
  const std::byte* values;
  ValueRange* ranges;
};

class RunningRange {
 public:
  __device__ explicit RunningRange(ValueRange* ranges) : ranges_(ranges) {}

  __device__ void include(std::int64_t block, float value) {
    if (block != block_) {
      flush();
      block_ = block;
    }
    range_.include(bit_cast<std::uint32_t>(value));
  }

  __device__ void flush() {
    if (range_.low != ValueRange().low) atomicMax(&ranges_[block_].low, range_.low);
    if (range_.high != ValueRange().high) atomicMax(&ranges_[block_].high, range_.high);
    range_ = {};
  }

  /// For a whole warp: of neighbouring lanes in one block, only the first writes.
  __device__ void flush_together() {
    const int lane = static_cast<int>(threadIdx.x) % kWarp;
    for (unsigned distance = 1; distance < kWarp; distance *= 2) {
      const ValueRange other = {__shfl_down_sync(kAllLanes, range_.low, distance),
                                __shfl_down_sync(kAllLanes, range_.high, distance)};
      if (__shfl_down_sync(kAllLanes, block_, distance) == block_) range_.include(other);
    }
    const std::int64_t previous = __shfl_sync(kAllLanes, block_, lane + kWarp - 1);
    if (lane == 0 || previous != block_) flush();
  }

 private:
  ValueRange* ranges_;
  std::int64_t block_ = -1;
  ValueRange range_;
};

__device__ std::int64_t thread_number() {
  return std::int64_t{blockIdx.x} * kThreads + threadIdx.x;
}

__global__ void __launch_bounds__(kThreads)
    along_rows_kernel(const __grid_constant__ RangeJob job) {
  RunningRange running(job.ranges);
  std::int64_t number = thread_number() / kWarp * kWarp * kItemsPerThread + threadIdx.x % kWarp;
#pragma unroll 1
  for (int pass = 0; pass < kItemsPerThread && number < job.grid.groups();
       ++pass, number += kWarp) {
    const Group group = job.grid.group(number);
    const auto floats = GroupFloats::load(
        job.dtype, job.values, group.row * job.grid.row_length() + group.column, group.count);
    BlockCursor cursor = job.grid.cursor(group.row, group.column);
#pragma unroll
    for (int i = 0; i < kGroup; ++i) {
      if (i < group.count) running.include(cursor.block, floats.values[i]);
      job.grid.advance(cursor);
    }
  }
  running.flush_together();
}

/// For blocks that are one column wide.
__global__ void __launch_bounds__(kThreads)
    down_columns_kernel(const __grid_constant__ RangeJob job, std::int64_t threads) {
  std::int64_t band = thread_number();
  if (band >= threads) return;
  const std::int64_t column = job.grid.split_row(band);
  RunningRange running(job.ranges);
  const std::int64_t end = (band + 1) * kRowsPerThread;
#pragma unroll 1
  for (std::int64_t row = band * kRowsPerThread; row < end && row < job.grid.rows(); ++row) {
    const auto floats =
        GroupFloats::load(job.dtype, job.values, row * job.grid.row_length() + column, 1);
    running.include(job.grid.cursor(row, column).block, floats.values[0]);
  }
  running.flush();
}

}  // namespace

cudaError_t launch_plan(const RangePlan& plan, cudaStream_t stream) {
  const RangeJob job = {GridIndexer(plan.grid), plan.value_dtype, plan.values, plan.ranges};
  if (job.grid.block_length() > 1) {
    return launch(along_rows_kernel, ceil_div(job.grid.groups(), kThreads * kItemsPerThread),
                  kThreads, stream, job);
  }
  const std::int64_t threads = ceil_div(job.grid.rows(), kRowsPerThread) * job.grid.row_length();
  return launch(down_columns_kernel, ceil_div(threads, kThreads), kThreads, stream, job, threads);
}

}  // namespace plait::detail::gpu
