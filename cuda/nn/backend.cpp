#include "cuda/nn/backend.h"

#include "cuda/matmul/cublas.h"
#include "cuda/nn/kernels.h"
#include "cuda/runtime/runtime.h"
#include "cuda/runtime/stream_use.h"

namespace plait::detail::gpu {
namespace {

class CudaNnBackend final : public NnBackend {
 public:
  bool can_wait(const char* operation, Device device, const Context& context) override {
    const Stream& stream = bind(operation, context.stream, cuda_device(device));
    const DeviceGuard guard(operation, device_of(stream));
    return !context.non_blocking && !is_capturing(handle_of(stream));
  }

  void run(const RowPlan& plan, CallTensors tensors, const Context& context) override {
    enqueue(plan.operation, tensors, context,
            [&](const Stream& stream) { return launch_rows(plan, handle_of(stream)); });
  }

  void run(const LinearPlan& plan, CallTensors tensors, const Context& context) override {
    enqueue("linear", tensors, context, [&](const Stream& stream) {
      // cuBLAS would put allocations of its own into a graph.
      const bool many = plan.rows.count > kFewRows && !is_capturing(handle_of(stream));
      return many && try_cublas(plan, stream) ? cudaSuccess
                                              : launch_linear(plan, handle_of(stream));
    });
  }

  void run(const AttentionPlan& plan, CallTensors tensors, const Context& context) override {
    enqueue("attention", tensors, context,
            [&](const Stream& stream) { return launch_attention(plan, handle_of(stream)); });
  }
};

}  // namespace

NnBackend& nn_backend() {
  static CudaNnBackend backend;
  return backend;
}

}  // namespace plait::detail::gpu
