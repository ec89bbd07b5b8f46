#include "core/src/backend/backend.h"

#include <cstring>

#include "cpu/copy/engines.h"
#include "cpu/nn/engines.h"
#include "cpu/quant/quantize.h"
#include "cpu/runtime/tuning.h"

namespace plait {
namespace {

class CpuBackend final : public detail::Backend {
 public:
  Device resolve(const char* /*operation*/, Device device) override { return device; }

  std::shared_ptr<Allocator> default_allocator(Device /*device*/) override {
    return cpu_allocator();
  }

  void copy(const detail::CopyPlan& plan, const Tensor& /*dst*/, const Tensor& /*src*/,
            const Context& context) override {
    const std::int64_t bytes = plan.numel * element_size(plan.dst_dtype);
    if (plan.kind == detail::CopyKind::Flat && plan.dst_dtype == plan.src_dtype &&
        bytes < cpu::kTrafficPerThread) {
      std::memcpy(plan.dst, plan.src, static_cast<std::size_t>(bytes));
    } else if (cpu::needs_tiles(plan)) {
      cpu::copy_tiled(plan, context);
    } else {
      cpu::copy_linear(plan, context);
    }
  }

  void fill(const detail::FillPlan& plan, const Tensor& /*dst*/, const Context& context) override {
    cpu::fill(plan, context);
  }

  void quantize(const detail::QuantizePlan& plan, const detail::QuantizeTensors& /*tensors*/,
                const Context& context) override {
    cpu::quantize(plan, context);
  }

  void dequantize(const detail::QuantizePlan& plan, const detail::QuantizeTensors& /*tensors*/,
                  const Context& context) override {
    cpu::dequantize(plan, context);
  }

  void find_ranges(const detail::RangePlan& plan, const Tensor& /*values*/,
                   const Tensor& /*ranges*/, const Context& context) override {
    cpu::find_ranges(plan, context);
  }

  detail::NnBackend& nn() override { return cpu::nn_backend(); }
};

}  // namespace

detail::Backend& detail::cpu_backend() {
  static CpuBackend backend;
  return backend;
}

}  // namespace plait
