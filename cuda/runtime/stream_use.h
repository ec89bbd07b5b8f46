#pragma once

// What makes it safe to drop a tensor that the GPU is still working on.

#include <plait/context.h>
#include <plait/stream.h>
#include <plait/tensor.h>

#include "core/src/backend/backend.h"
#include "core/src/memory/storage.h"
#include "cuda/runtime/runtime.h"

namespace plait::detail::gpu {

/// Call before enqueuing work that uses `tensor`, on any device, on `bound`.
void record_use(const Tensor& tensor, const Stream& bound);

/// Calls `work(bound)`, which enqueues something that uses the launch's tensors and returns a
/// `cudaError_t`, with their GPU current.
template <class Work>
void enqueue(const Launch& launch, const Work& work) {
  const CudaDevice device = cuda_device((*launch.tensors.begin())->device());
  const Stream& stream = bind(launch.operation, launch.context.stream, device);
  const DeviceGuard guard(launch.operation, device_of(stream));
  for (const Tensor* tensor : launch.tensors) {
    if (tensor->defined()) record_use(*tensor, stream);
  }
  check(launch.operation, work(stream));
}

/// Makes `bound` wait for every stream that the tensor, which is on its GPU, has been used on.
void wait_for_uses(const Tensor& tensor, const Stream& bound);

/// See `Backend::retire`.
void retire(Storage& storage) noexcept;

}  // namespace plait::detail::gpu
