#include "core/src/backend/backend.h"

#include <initializer_list>

#include "cuda/copy/kernels.h"
#include "cuda/copy/transfer.h"
#include "cuda/memory/device_allocator.h"
#include "cuda/nn/backend.h"
#include "cuda/runtime/runtime.h"
#include "cuda/runtime/stream_use.h"

namespace plait::detail {
namespace gpu {
namespace {

template <class Plan>
void run(const char* operation, cudaError_t (*launch)(const Plan&, cudaStream_t), const Plan& plan,
         std::initializer_list<const Tensor*> tensors, const Context& context) {
  enqueue(operation, tensors, context,
          [&](const Stream& stream) { return launch(plan, handle_of(stream)); });
}

class CudaBackend final : public Backend {
 public:
  Device resolve(const char* operation, Device device) override {
    return require_device(operation, device);
  }

  std::shared_ptr<Allocator> default_allocator(Device device) override {
    return device_allocator(cuda_device(device));
  }

  void copy(const CopyPlan& plan, const Tensor& dst, const Tensor& src,
            const Context& context) override {
    if (dst.device() != src.device()) return transfer(plan, dst, src, context);
    run("copy_", launch_copy, plan, {&dst, &src}, context);
  }

  void fill(const FillPlan& plan, const Tensor& dst, const Context& context) override {
    run("fill_", launch_fill, plan, {&dst}, context);
  }

  void quantize(const QuantizePlan& plan, const QuantizeTensors& tensors,
                const Context& context) override {
    run("quantize", launch_quantize, plan,
        {&tensors.values, &tensors.codes, &tensors.scales, &tensors.zero_points}, context);
  }

  void dequantize(const QuantizePlan& plan, const QuantizeTensors& tensors,
                  const Context& context) override {
    run("dequantize", launch_dequantize, plan,
        {&tensors.values, &tensors.codes, &tensors.scales, &tensors.zero_points}, context);
  }

  void find_ranges(const RangePlan& plan, const Tensor& values, const Tensor& ranges,
                   const Context& context) override {
    run("choose_quant_params", launch_find_ranges, plan, {&values, &ranges}, context);
  }

  void hand_over(const Tensor& tensor, const Stream& consumer) override {
    wait_for_uses(tensor, bind("to_dlpack", consumer, cuda_device(tensor.device())));
  }

  NnBackend& nn() override { return nn_backend(); }

  void retire(Storage& storage) noexcept override { gpu::retire(storage); }
};

}  // namespace
}  // namespace gpu

Backend& cuda_backend() {
  static gpu::CudaBackend backend;
  return backend;
}

}  // namespace plait::detail
