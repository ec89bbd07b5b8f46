#pragma once

#include <plait/allocator.h>
#include <plait/context.h>
#include <plait/device.h>
#include <plait/tensor.h>

#include <memory>

#include "core/src/base/message.h"
#include "core/src/copy/plan.h"
#include "core/src/memory/storage.h"
#include "core/src/quant/plan.h"

namespace plait::detail {

class NnBackend;

/// Executes what core has validated and planned. The tensors come with each plan for their device
/// and storage. Plans are never empty, and a source never overlaps its destination.
class Backend {
 public:
  /// `device` with its index filled in. Throws `ErrorCode::DeviceUnavailable` if it is not there.
  virtual Device resolve(const char* operation, Device device) = 0;

  virtual std::shared_ptr<Allocator> default_allocator(Device device) = 0;

  /// The CUDA backend also gets the copies with only one side on a GPU, or each on its own.
  virtual void copy(const CopyPlan& plan, const Tensor& dst, const Tensor& src,
                    const Context& context) = 0;

  virtual void fill(const FillPlan& plan, const Tensor& dst, const Context& context) = 0;

  virtual void quantize(const QuantizePlan& plan, const QuantizeTensors& tensors,
                        const Context& context) = 0;
  virtual void dequantize(const QuantizePlan& plan, const QuantizeTensors& tensors,
                          const Context& context) = 0;
  virtual void find_ranges(const RangePlan& plan, const Tensor& values, const Tensor& ranges,
                           const Context& context) = 0;

  virtual NnBackend& nn() { lacks_kernel("nn"); }

  /// Makes `consumer` wait for every stream that `tensor` has been used on.
  virtual void hand_over(const Tensor& /*tensor*/, const Stream& /*consumer*/) {}

  /// For storage that is about to be freed and has `other_streams`: either waits for their work,
  /// or takes the allocator and owner out of it, to let go of when that work has finished.
  virtual void retire(Storage& /*storage*/) noexcept {}

 protected:
  [[noreturn]] static void lacks_kernel(const char* operation) {
    fail(ErrorCode::Unsupported, operation, "this device has no kernel for it; call cpu() first");
  }

  // Backends are never destroyed, so that static tensors can outlive `main`.
  ~Backend() = default;
};

Backend& cpu_backend();   // defined in cpu/
Backend& cuda_backend();  // defined in cuda/

inline Backend& backend_for(Device device) {
  return device.is_cpu() ? cpu_backend() : cuda_backend();
}

inline Device resolve_device(const char* operation, Device device) {
  return device.is_cpu() ? device : cuda_backend().resolve(operation, device);
}

}  // namespace plait::detail
