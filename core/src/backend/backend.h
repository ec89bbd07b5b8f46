#pragma once

// The one interface between core and a device. Core validates and plans; a backend executes.
//
// Core promises that
//  - the tensors are strided, of dtypes that the plan allows, and on one device, except in a copy;
//  - the output is writable and not empty. Except in a fill, no two of its elements overlap;
//  - an input shares no memory with the output, or is the very same view if the plan allows it.
//
// A backend promises that it
//  - takes every plan, with any strides, and any address that is aligned for its dtype;
//  - writes the output's elements and nothing else;
//  - throws only `Error`, and takes all its memory before the first write: from the context's
//    allocator if that serves the device, or else from the default one;
//  - gives results that depend on neither the number of threads nor the caller's floating-point
//    environment;
//  - can be called from many threads at once, and after `main` has returned;
//  - on the CPU, has finished when it returns. On a GPU the work is ordered on the context's
//    stream, and the memory of the launch's tensors is not reused before it has run.

#include <plait/allocator.h>
#include <plait/context.h>
#include <plait/device.h>
#include <plait/tensor.h>

#include <initializer_list>
#include <memory>
#include <string>

namespace plait::detail {

struct Storage;
struct CopyPlan;
struct FillPlan;
struct ElementwisePlan;
struct ReducePlan;
struct ScanPlan;
struct PositionsPlan;
struct SortPlan;
struct IndexPlan;
struct GeneratePlan;
struct QuantizePlan;
struct RangePlan;
struct PackPlan;
struct BlockQuantizePlan;
struct LinearPlan;
struct MatmulPlan;
struct ResamplePlan;
struct NormalizePlan;
struct RopePlan;
struct EmbeddingPlan;
struct AttentionPlan;
struct SamplePlan;

/// What comes with a plan.
struct Launch {
  const char* operation;
  /// All that the plan points into, the output first. The others may be undefined.
  std::initializer_list<const Tensor*> tensors;
  const Context& context;
};

/// cpu/ and cuda/ each define every member for their own device, and one that is missing fails to
/// link. They are not virtual, so that a program links only the kernels that it can reach.
template <DeviceType kDevice>
struct Backend {
  /// `device` with its index filled in. Throws `ErrorCode::DeviceUnavailable` if it is not there.
  static Device resolve(const char* operation, Device device);

  static std::shared_ptr<Allocator> default_allocator(Device device);

  /// Whether the host may now wait for the values of the launch's tensors.
  static bool can_wait(const Launch& launch);

  /// Makes `consumer` wait for every stream that `tensor` has been used on.
  static void hand_over(const Tensor& tensor, const Stream& consumer);

  /// CUDA only, for storage that is about to be freed and has `other_streams`: either waits for
  /// their work, or takes the allocator and owner out of it, to let go of when that work has
  /// finished.
  static void retire(Storage& storage) noexcept;

  /// What `run` would do, in a line for people. It touches no element.
  static std::string describe(const CopyPlan& plan, const Launch& launch);

  /// The CUDA backend also gets the copies with only one side on a GPU, or each on its own.
  static void run(const CopyPlan& plan, const Launch& launch);
  static void run(const FillPlan& plan, const Launch& launch);
  static void run(const ElementwisePlan& plan, const Launch& launch);
  static void run(const ReducePlan& plan, const Launch& launch);
  static void run(const ScanPlan& plan, const Launch& launch);
  static void run(const PositionsPlan& plan, const Launch& launch);
  static void run(const SortPlan& plan, const Launch& launch);
  static void run(const IndexPlan& plan, const Launch& launch);
  static void run(const GeneratePlan& plan, const Launch& launch);
  static void run(const QuantizePlan& plan, const Launch& launch);
  static void run(const RangePlan& plan, const Launch& launch);
  static void run(const LinearPlan& plan, const Launch& launch);
  static void run(const MatmulPlan& plan, const Launch& launch);
  static void run(const ResamplePlan& plan, const Launch& launch);
  static void run(const NormalizePlan& plan, const Launch& launch);
  static void run(const RopePlan& plan, const Launch& launch);
  static void run(const EmbeddingPlan& plan, const Launch& launch);
  static void run(const AttentionPlan& plan, const Launch& launch);
  static void run(const SamplePlan& plan, const Launch& launch);

  /// The CPU only.
  static void run(const PackPlan& plan, const Launch& launch);
  static void run(const BlockQuantizePlan& plan, const Launch& launch);
};

using CpuBackend = Backend<DeviceType::CPU>;
using CudaBackend = Backend<DeviceType::CUDA>;

template <>
inline Device CpuBackend::resolve(const char* /*operation*/, Device device) {
  return device;
}
template <>
Device CudaBackend::resolve(const char* operation, Device device);

/// Returns `visitor(backend)`.
template <class Visitor>
decltype(auto) with_backend(Device device, const Visitor& visitor) {
  return device.is_cpu() ? visitor(CpuBackend()) : visitor(CudaBackend());
}

/// The same with the backend that is to run `launch`.
template <class Visitor>
decltype(auto) with_backend(const Launch& launch, const Visitor& visitor) {
  for (const Tensor* tensor : launch.tensors) {
    if (tensor->defined() && tensor->is_cuda()) return visitor(CudaBackend());
  }
  return visitor(CpuBackend());
}

template <class Plan>
void execute(const Plan& plan, const Launch& launch) {
  with_backend(launch, [&](auto backend) { backend.run(plan, launch); });
}

inline Device resolve_device(const char* operation, Device device) {
  return with_backend(device, [&](auto backend) { return backend.resolve(operation, device); });
}

}  // namespace plait::detail
