#include "core/src/ops/math/generate.h"
#include "cuda/device/elements.cuh"
#include "cuda/device/launch.cuh"
#include "cuda/runtime/kernels.h"

namespace plait::detail::gpu {
namespace {

constexpr int kThreads = 256;

template <Generated kKind, class T>
__global__ void __launch_bounds__(kThreads, 4)
    generate_kernel(const __grid_constant__ GeneratePlan plan) {
  for_each_item(plan.count, [&](std::int64_t i) {
    write_from(plan.out, i,
               math::generated<kKind, T>(math::Target<true>(), plan, i,
                                         math::Philox{plan.seed}(plan.counter + i)));
  });
}

}  // namespace

cudaError_t launch_plan(const GeneratePlan& plan, cudaStream_t stream) {
  return math::with_generated(plan, [&]<Generated kKind, class T>() {
    return launch(generate_kernel<kKind, T>, blocks_for(ceil_div(plan.count, kThreads)), kThreads,
                  stream, plan);
  });
}

}  // namespace plait::detail::gpu
