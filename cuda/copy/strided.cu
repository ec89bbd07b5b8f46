// One element at a time: any dtypes, strides and alignment.

#include <cstdlib>
#include <cstring>

#include "cuda/copy/element_ops.cuh"
#include "cuda/copy/kernels.h"
#include "cuda/copy/tiling.cuh"
#include "cuda/device/indexing.cuh"
#include "cuda/device/launch.cuh"

namespace plait::detail::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kItemsPerThread = 4;

template <class Offset>
struct StridedJob {
  std::byte* dst;
  const std::byte* src;
  Indexer<Offset> elements;
};

template <class Op, class Offset>
__global__ void __launch_bounds__(kThreads)
    strided_kernel(const __grid_constant__ StridedJob<Offset> job, const Op op) {
  Offset dst_offsets[kItemsPerThread] = {};
  typename Op::Value values[kItemsPerThread] = {};
#pragma unroll
  for (int pass = 0; pass < kItemsPerThread; ++pass) {
    const std::uint32_t element = thread_item<kThreads, kItemsPerThread>(pass);
    if (element >= job.elements.count()) continue;
    const Offsets<Offset> at = job.elements(element);
    dst_offsets[pass] = at[kDst];
    values[pass] = op.load(job.src + at[kSrc]);
  }
#pragma unroll
  for (int pass = 0; pass < kItemsPerThread; ++pass) {
    if (thread_item<kThreads, kItemsPerThread>(pass) >= job.elements.count()) return;
    op.store(job.dst + dst_offsets[pass], values[pass]);
  }
}

template <int N, class Op>
cudaError_t launch_elements(const LoopPlan<N>& plan, const std::byte* src, const Op& op,
                            cudaStream_t stream) {
  const auto launch_with = [&]<class Offset>(Offset) {
    StridedJob<Offset> job = {plan.data[kDst], src, Indexer<Offset>(plan)};
    job.elements.add_all(plan.axes, plan.rank);
    return launch(strided_kernel<Op, Offset>, ceil_div(plan.numel, kThreads * kItemsPerThread),
                  kThreads, stream, job, op);
  };
  bool narrow = true;
  for (int i = 0; i < N; ++i) {
    std::int64_t reach = 0;
    for (int d = 0; d < plan.rank; ++d) {
      reach += (plan.axes[d].size - 1) * std::abs(plan.axes[d].strides[i]);
    }
    narrow &= reach * element_size(plan.dtypes[i]) <= index_limits.narrow_offset_bytes;
  }
  return narrow ? launch_with(std::int32_t{}) : launch_with(std::int64_t{});
}

/// The side of a square tile of at most 16 KiB.
template <class Op>
constexpr int kSide = sizeof(typename Op::Value) <= 4 ? 64 : 32;

template <class Op>
__global__ void __launch_bounds__(kThreads)
    element_transpose_kernel(const __grid_constant__ Tiling tiling, const Op op,
                             const int dst_width) {
  using Value = typename Op::Value;
  constexpr int kSize = kSide<Op>;
  constexpr int kLinesPerPass = kThreads / kSize;
  constexpr int kTilePasses = kSize / kLinesPerPass;
  // One bank of padding keeps the elements of a column in different banks.
  __shared__ Value values[kSize][kSize + (sizeof(Value) < 4 ? 4 / sizeof(Value) : 1)];
  __shared__ std::int64_t src_lines[kSize];
  __shared__ std::int64_t dst_lines[kSize];

  const Tile tile = tiling.tile_of_block<kSize, kSize>();
  const std::uint32_t lane = threadIdx.x % kSize;
  const std::uint32_t first_line = threadIdx.x / kSize;
  const std::uint32_t x_left = tiling.x.size - tile.x;
  const std::uint32_t y_left = tiling.y.size - tile.y;
  // Past an edge the last element is read again, which spares the loads a condition.
  const std::uint32_t x = tile.x + (lane < x_left ? lane : x_left - 1);
  const std::uint32_t y = tile.y + (lane < y_left ? lane : y_left - 1);
  if (first_line == 0) src_lines[lane] = tiling.y.offset(y);
  if (first_line == 1) dst_lines[lane] = tiling.x.offset(x);
  __syncthreads();

  Value loaded[kTilePasses];
#pragma unroll
  for (int pass = 0; pass < kTilePasses; ++pass) {
    loaded[pass] =
        op.load(tile.src + src_lines[first_line + pass * kLinesPerPass] + x * sizeof(Value));
  }
#pragma unroll
  for (int pass = 0; pass < kTilePasses; ++pass) {
    values[first_line + pass * kLinesPerPass][lane] = loaded[pass];
  }
  __syncthreads();

  if (lane >= y_left) return;
  std::byte* column = tile.dst + std::int64_t{y} * dst_width;
#pragma unroll 4
  for (int pass = 0; pass < kTilePasses; ++pass) {
    const std::uint32_t line = first_line + pass * kLinesPerPass;
    if (line < x_left) op.store(column + dst_lines[line], values[lane][line]);
  }
}

}  // namespace

cudaError_t launch_strided(const CopyPlan& plan, cudaStream_t stream) {
  return with_element_op(
      plan, [&](const auto& op) { return launch_elements(plan, plan.data[kSrc], op, stream); });
}

cudaError_t launch_strided_fill(const FillPlan& plan, cudaStream_t stream) {
  return with_width(plan.width(), [&]<int Width>() {
    FillElement<Width> op = {};
    std::memcpy(&op.value, plan.pattern, Width);
    return launch_elements(plan, nullptr, op, stream);
  });
}

Attempt try_element_transpose(const CopyPlan& plan, cudaStream_t stream) {
  return with_element_op(plan, [&]<class Op>(const Op& op) -> Attempt {
    const Tiling tiling(plan, kSide<Op>, kSide<Op>);
    if (!tiling.is_worth_tiling()) return std::nullopt;
    return launch(element_transpose_kernel<Op>, tiling.tiles(), kThreads, stream, tiling, op,
                  static_cast<int>(element_size(plan.dtypes[kDst])));
  });
}

}  // namespace plait::detail::gpu
