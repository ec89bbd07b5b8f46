#include "core/src/backend/backend.h"

#include "core/src/base/message.h"
#include "core/src/matmul/plan.h"
#include "core/src/nn/plan.h"
#include "core/src/ops/plan.h"
#include "core/src/tensor/make_tensor.h"
#include "cuda/copy/transfer.h"
#include "cuda/matmul/kernels.h"
#include "cuda/matmul/products.h"
#include "cuda/memory/device_allocator.h"
#include "cuda/nn/split_attention.h"
#include "cuda/runtime/kernels.h"
#include "cuda/runtime/recording.h"
#include "cuda/runtime/runtime.h"
#include "cuda/runtime/stream_use.h"

namespace plait::detail {
namespace {

template <class Plan>
void enqueue_plan(const Plan& plan, const Launch& launch) {
  gpu::enqueue(
      launch, [&](const Stream& stream) { return gpu::launch_plan(plan, gpu::handle_of(stream)); });
}

const Tensor& output_of(const Launch& launch) { return *launch.tensors.begin()[0]; }
const Tensor& source_of(const Launch& copy) { return *copy.tensors.begin()[1]; }

}  // namespace

template <>
Device CudaBackend::resolve(const char* operation, Device device) {
  return gpu::require_device(operation, device);
}

template <>
std::shared_ptr<Allocator> CudaBackend::default_allocator(Device device) {
  return gpu::device_allocator(gpu::cuda_device(device));
}

template <>
bool CudaBackend::can_wait(const Launch& launch) {
  const Stream& stream = gpu::bind(launch.operation, launch.context.stream,
                                   gpu::cuda_device(output_of(launch).device()));
  const gpu::DeviceGuard guard(launch.operation, gpu::device_of(stream));
  return !launch.context.non_blocking && !gpu::is_capturing(gpu::handle_of(stream));
}

template <>
void CudaBackend::hand_over(const Tensor& tensor, const Stream& consumer) {
  gpu::wait_for_uses(tensor, gpu::bind("to_dlpack", consumer, gpu::cuda_device(tensor.device())));
}

template <>
void CudaBackend::retire(Storage& storage) noexcept {
  gpu::retire(storage);
}

template <>
std::string CudaBackend::describe(const CopyPlan& /*plan*/, const Launch& launch) {
  const Device to = output_of(launch).device();
  const Device from = source_of(launch).device();
  if (to != from) return join_text("crossing from ", from, " to ", to, " as one dense run");
  return "cuda kernel: chosen at the launch, by the dtypes, the sizes and the alignment";
}

template <>
void CudaBackend::run(const CopyPlan& plan, const Launch& launch) {
  if (output_of(launch).device() == source_of(launch).device()) return enqueue_plan(plan, launch);
  gpu::transfer(plan, output_of(launch), source_of(launch), launch.context);
}

template <>
void CudaBackend::run(const LinearPlan& plan, const Launch& launch) {
  gpu::enqueue(launch, [&](const Stream& stream) {
    const cudaStream_t handle = gpu::handle_of(stream);
    // cuBLAS would put allocations of its own into a graph.
    const bool many = plan.rows.numel > gpu::kFewRows && !gpu::is_capturing(handle);
    return many && gpu::try_cublas(plan, launch, stream) ? cudaSuccess
                                                         : gpu::launch_plan(plan, handle);
  });
}

template <>
void CudaBackend::run(const MatmulPlan& plan, const Launch& launch) {
  gpu::enqueue(launch, [&](const Stream& stream) {
    const cudaStream_t handle = gpu::handle_of(stream);
    return !gpu::is_capturing(handle) && gpu::try_cublas(plan, stream)
               ? cudaSuccess
               : gpu::launch_plan(plan, handle);
  });
}

template <>
void CudaBackend::run(const AttentionPlan& plan, const Launch& launch) {
  gpu::enqueue(launch, [&](const Stream& stream) {
    const cudaStream_t handle = gpu::handle_of(stream);
    const int splits = gpu::attention_splits(plan);
    if (splits == 0) return gpu::launch_plan(plan, handle);
    // A capture of the host program's own could not keep the memory.
    if (splits == 1 || (gpu::is_capturing(handle) && gpu::Recording::of(stream) == nullptr)) {
      return gpu::launch_split_attention(plan, 1, nullptr, handle);
    }
    const Tensor partials =
        make_temporary(launch.operation, kFloat32,
                       {plan.batch * plan.heads * plan.queries, splits, plan.value_size + 2},
                       output_of(launch).device(), launch.context);
    gpu::record_use(partials, stream);
    return gpu::launch_split_attention(plan, splits, partials.mutable_data_ptr<float>(), handle);
  });
}

template <>
void CudaBackend::run(const SortPlan& plan, const Launch& launch) {
  const Tensor workspace = make_temporary(launch.operation, kInt64, {2, plan.rows, plan.length},
                                          output_of(launch).device(), launch.context);
  gpu::enqueue(launch, [&](const Stream& stream) {
    gpu::record_use(workspace, stream);
    return gpu::launch_sort(plan, workspace.mutable_data_ptr<std::int64_t>(),
                            gpu::handle_of(stream));
  });
}

template <>
void CudaBackend::run(const SamplePlan& plan, const Launch& launch) {
  const Tensor workspace = make_temporary(launch.operation, kUInt64, gpu::sample_workspace(plan),
                                          output_of(launch).device(), launch.context);
  gpu::enqueue(launch, [&](const Stream& stream) {
    gpu::record_use(workspace, stream);
    return gpu::launch_sample(plan, workspace.mutable_data_ptr<std::uint64_t>(),
                              gpu::handle_of(stream));
  });
}

#define PLAIT_RUN(Plan)                                           \
  template <>                                                     \
  void CudaBackend::run(const Plan& plan, const Launch& launch) { \
    enqueue_plan(plan, launch);                                   \
  }
PLAIT_RUN(FillPlan)
PLAIT_RUN(ElementwisePlan)
PLAIT_RUN(ReducePlan)
PLAIT_RUN(ScanPlan)
PLAIT_RUN(PositionsPlan)
PLAIT_RUN(IndexPlan)
PLAIT_RUN(GeneratePlan)
PLAIT_RUN(ResamplePlan)
PLAIT_RUN(QuantizePlan)
PLAIT_RUN(RangePlan)
PLAIT_RUN(NormalizePlan)
PLAIT_RUN(RopePlan)
PLAIT_RUN(EmbeddingPlan)

}  // namespace plait::detail
