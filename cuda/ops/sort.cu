// A merge sort with a launch for each doubling. Each element finds its place in the joint run by a
// binary search in the other run, and what falls past the wanted count is dropped.

#include "core/src/ops/plan.h"
#include "cuda/device/launch.cuh"
#include "cuda/runtime/kernels.h"

namespace plait::detail::gpu {
namespace {

constexpr int kThreads = 256;

struct MergePass {
  SortPlan plan;
  /// The length of the runs that are merged. Those of 1 are not listed in `from`.
  std::int64_t run;
  const std::int64_t* from;
  std::int64_t* to;
  std::int64_t to_pitch;
};

template <class Key>
__global__ void __launch_bounds__(kThreads) merge_kernel(const MergePass pass) {
  const SortPlan& plan = pass.plan;
  const std::int64_t kept = pass.run < plan.count ? pass.run : plan.count;
  for_each_item(plan.rows * plan.length, [&](std::int64_t item) {
    const std::int64_t row = item / plan.length;
    const std::int64_t place = item % plan.length;
    const std::int64_t within = place & (pass.run - 1);
    if (within >= kept) return;
    const Key* const keys = reinterpret_cast<const Key*>(plan.keys) + row * plan.length;
    const auto index_at = [&](std::int64_t at) {
      return pass.run == 1 ? at : pass.from[row * plan.length + at];
    };
    const std::int64_t index = index_at(place);
    const std::int64_t other = (place - within) ^ pass.run;
    std::int64_t before = 0;
    for (std::int64_t end = plan.length - other < kept ? plan.length - other : kept;
         before < end;) {
      const std::int64_t middle = (before + end) / 2;
      const Key key = keys[index_at(other + middle)];
      if (key < keys[index] || (key == keys[index] && other < place)) {
        before = middle + 1;
      } else {
        end = middle;
      }
    }
    if (within + before < plan.count) {
      pass.to[row * pass.to_pitch + (other & ~pass.run) + within + before] = index;
    }
  });
}

}  // namespace

cudaError_t launch_sort(const SortPlan& plan, std::int64_t* workspace, cudaStream_t stream) {
  const std::int64_t elements = plan.rows * plan.length;
  std::int64_t* from = workspace;
  std::int64_t* to = workspace + elements;
  for (std::int64_t run = 1;; run *= 2, std::swap(from, to)) {
    const bool is_last = 2 * run >= plan.length;
    const MergePass pass = {plan, run, from, is_last ? plan.indices : to,
                            is_last ? plan.count : plan.length};
    const cudaError_t error =
        launch(plan.type == kInt32 ? merge_kernel<std::int32_t> : merge_kernel<std::int64_t>,
               blocks_for(ceil_div(elements, kThreads)), kThreads, stream, pass);
    if (error != cudaSuccess || is_last) return error;
  }
}

}  // namespace plait::detail::gpu
