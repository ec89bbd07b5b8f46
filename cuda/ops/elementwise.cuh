#pragma once

// A thread takes a run of neighbours along the innermost loop. All threads take the same case of
// the operation and of each dtype, so one kernel serves each compute type.

#include "core/src/ops/math/formulas.h"
#include "core/src/ops/plan.h"
#include "cuda/device/indexing.cuh"
#include "cuda/device/launch.cuh"
#include "cuda/device/pieces.h"

namespace plait::detail::gpu {

inline constexpr int kElementwiseThreads = 256;

struct ElementwiseJob {
  static constexpr int kOperands = ElementwisePlan::kOperands;

  ElementwiseOp op;
  int operands;
  bool gives_floats;
  /// A constant's data is null.
  Row first[kOperands];
  ElementwisePlan::Constant constants[kOperands];
  Indexer<std::int64_t, kOperands> rows;
  std::int64_t length;
  Divisor runs_per_row;
  std::uint32_t runs;

  __device__ Row row(int operand, const Offsets<std::int64_t, kOperands>& at) const {
    return {first[operand].data + at[operand], first[operand].dtype, first[operand].step};
  }
};

template <class Kernel>
cudaError_t launch_runs(Kernel kernel, int run_length, const ElementwisePlan& plan,
                        cudaStream_t stream) {
  constexpr int kOperands = ElementwisePlan::kOperands;
  return launch_in_pieces(plan.loop, stream, [&](const LoopPlan<kOperands>& loop, cudaStream_t) {
    const std::int64_t per_row = ceil_div(loop.inner().size, run_length);
    ElementwiseJob job = {plan.op,
                          plan.operands(),
                          plan.type_of(0) == kFloat32,
                          {},
                          {},
                          Indexer<std::int64_t, kOperands>(loop),
                          loop.inner().size,
                          Divisor(per_row),
                          0};
    for (int i = 0; i < job.operands; ++i) {
      job.first[i] = {loop.data[i], loop.dtypes[i],
                      loop.inner().strides[i] * element_size(loop.dtypes[i])};
      if (loop.data[i] == nullptr) job.constants[i] = plan.constants[i];
    }
    job.rows.add_all(loop.axes, loop.rank - 1);
    job.runs = job.rows.count() * static_cast<std::uint32_t>(per_row);
    return launch(kernel, ceil_div(job.runs, kElementwiseThreads), kElementwiseThreads, stream,
                  job);
  });
}

/// One element to a thread, of any compute type but float32.
[[nodiscard]] cudaError_t launch_single_elements(const ElementwisePlan& plan, cudaStream_t stream);

}  // namespace plait::detail::gpu
