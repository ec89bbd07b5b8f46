#include "bench/baselines.h"

#ifdef PLAIT_HAS_HPTT
#include <hptt.h>
#endif

namespace plait::bench {

std::function<void()> hptt_transpose([[maybe_unused]] const Workload& workload,
                                     [[maybe_unused]] const Operands& operands) {
#ifdef PLAIT_HAS_HPTT
  if (workload.from == kFloat32 && workload.to == kFloat32 && operands.dst.is_contiguous()) {
    const Dims order = view_arguments(workload.view);
    const std::vector<int> axes(order.begin(), order.end());
    const std::vector<int> sizes(workload.shape.begin(), workload.shape.end());
    const auto plan = hptt::create_plan(
        axes.data(), static_cast<int>(axes.size()), 1.0F, operands.base.data_ptr<float>(),
        sizes.data(), nullptr, 0.0F, operands.dst.mutable_data_ptr<float>(), nullptr, hptt::MEASURE,
        num_threads(), nullptr, /*useRowMajor=*/true);
    return [plan] { plan->execute(); };
  }
#endif
  return {};
}

}  // namespace plait::bench
