// A thread takes a run of neighbours along the innermost loop. All threads take the same case of
// the operation and of each dtype, so one kernel serves them all.

#include "core/src/ops/plan.h"
#include "cuda/device/floats.cuh"
#include "cuda/device/indexing.cuh"
#include "cuda/device/launch.cuh"
#include "cuda/device/math.cuh"
#include "cuda/device/pieces.h"
#include "cuda/runtime/kernels.h"

namespace plait::detail::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kOperands = ElementwisePlan::kOperands;

struct ElementwiseJob {
  ElementwiseOp op;
  Row first[kOperands];
  Indexer<std::int64_t, kOperands> rows;
  std::int64_t length;
  Divisor runs_per_row;
  std::uint32_t runs;
};

__device__ Run apply(ElementwiseOp op, const Run& first, const Run& second) {
  Run result = {};
  switch (op) {
#define PLAIT_ROW(op, name, arity, rule, entry, ...)           \
  case ElementwiseOp::op:                                      \
    _Pragma("unroll") for (int i = 0; i < Run::kLength; ++i) { \
      const float a = first.values[i];                         \
      [[maybe_unused]] const float b = second.values[i];       \
      result.values[i] = __VA_ARGS__;                          \
    }                                                          \
    break;
    PLAIT_FOR_EACH_ELEMENTWISE_OP(PLAIT_ROW)
#undef PLAIT_ROW
  }
  return result;
}

__global__ void __launch_bounds__(kThreads)
    elementwise_kernel(const __grid_constant__ ElementwiseJob job) {
  std::uint32_t number = blockIdx.x * kThreads + threadIdx.x;
  if (number >= job.runs) return;
  const std::int64_t first = std::int64_t{job.runs_per_row.split(number)} * Run::kLength;
  const auto at = job.rows(number);
  const auto row = [&](int i) {
    return Row{job.first[i].data + at[i], job.first[i].dtype, job.first[i].step};
  };
  const Run a = read_run(row(1), first, job.length);
  const Run b = job.first[2].data != nullptr ? read_run(row(2), first, job.length) : a;
  write_run(row(0), first, job.length, apply(job.op, a, b));
}

}  // namespace

cudaError_t launch_plan(const ElementwisePlan& plan, cudaStream_t stream) {
  return launch_in_pieces(plan.loop, stream, [&](const LoopPlan<kOperands>& loop, cudaStream_t) {
    const std::int64_t per_row = ceil_div(loop.inner().size, Run::kLength);
    ElementwiseJob job = {
        plan.op,          {}, Indexer<std::int64_t, kOperands>(loop), loop.inner().size,
        Divisor(per_row), 0};
    for (int i = 0; i < kOperands; ++i) {
      job.first[i] = {loop.data[i], loop.dtypes[i],
                      loop.inner().strides[i] * element_size(loop.dtypes[i])};
    }
    job.rows.add_all(loop.axes, loop.rank - 1);
    job.runs = job.rows.count() * static_cast<std::uint32_t>(per_row);
    return launch(elementwise_kernel, ceil_div(job.runs, kThreads), kThreads, stream, job);
  });
}

}  // namespace plait::detail::gpu
