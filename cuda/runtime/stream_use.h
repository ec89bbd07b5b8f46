#pragma once

// What makes it safe to drop a tensor that the GPU is still working on.

#include <plait/context.h>
#include <plait/stream.h>
#include <plait/tensor.h>

#include <initializer_list>

#include "core/src/memory/storage.h"
#include "cuda/runtime/runtime.h"

namespace plait::detail::gpu {

/// Call before enqueuing work that uses `tensor`, on any device, on `bound`.
void record_use(const Tensor& tensor, const Stream& bound);

/// Calls `work(bound)`, which enqueues something that uses `tensors` and returns a `cudaError_t`,
/// with their GPU current. They are on one GPU or, after the first, undefined.
template <class Work>
void enqueue(const char* operation, std::initializer_list<const Tensor*> tensors,
             const Context& context, const Work& work) {
  const Stream& stream = bind(operation, context.stream, cuda_device((*tensors.begin())->device()));
  const DeviceGuard guard(operation, device_of(stream));
  for (const Tensor* tensor : tensors) {
    if (tensor->defined()) record_use(*tensor, stream);
  }
  check(operation, work(stream));
}

/// Makes `bound` wait for every stream that the tensor, which is on its GPU, has been used on.
void wait_for_uses(const Tensor& tensor, const Stream& bound);

/// See `Backend::retire`.
void retire(Storage& storage) noexcept;

}  // namespace plait::detail::gpu
