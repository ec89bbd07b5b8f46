#include "core/src/nn/plan.h"
#include "core/src/ops/math/arithmetic.h"
#include "cuda/device/elements.cuh"
#include "cuda/device/launch.cuh"
#include "cuda/runtime/kernels.h"

namespace plait::detail::gpu {
namespace {

constexpr int kThreads = 256;

/// A thread for each result. Neighbouring threads take `side` neighbouring rows.
template <class T>
__global__ void __launch_bounds__(kThreads, 4)
    resample_kernel(const __grid_constant__ ResamplePlan plan, const std::int64_t side) {
  for_each_item(plan.rows.numel * plan.outputs, [&](std::int64_t item) {
    const std::int64_t row = item / side / plan.outputs * side + item % side;
    const std::int64_t output = item / side % plan.outputs;
    const Row x = plan.rows.row(1, row);
    T total = plan.takes_largest ? -math::kInfinity<T> : static_cast<T>(plan.offset);
    for (std::int64_t tap = plan.starts[output]; tap < plan.starts[output + 1]; ++tap) {
      const T value = read_as<T>(x, plan.sources[tap]);
      total = plan.takes_largest ? math::larger(total, value)
                                 : std::fma(value, static_cast<const T*>(plan.weights)[tap], total);
    }
    write_from(plan.rows.row(0, row), output, total);
  });
}

}  // namespace

cudaError_t launch_plan(const ResamplePlan& plan, cudaStream_t stream) {
  const auto& rows = plan.rows;
  const bool lie_side_by_side = rows.inner().strides[1] * rows.widths[1] < std::abs(rows.steps[1]);
  return launch(plan.type == kFloat32 ? resample_kernel<float> : resample_kernel<double>,
                blocks_for(ceil_div(rows.numel * plan.outputs, kThreads)), kThreads, stream, plan,
                lie_side_by_side ? rows.inner().size : 1);
}

}  // namespace plait::detail::gpu
