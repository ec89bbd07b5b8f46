#pragma once

// Changing the current GPU through the driver. Going back with `cudaSetDevice` would start a
// context, of hundreds of megabytes, on GPU 0 for a thread that had none; it would fail where
// another process has that GPU to itself, and replace a context that the host program had made.

#include <cuda_runtime_api.h>
#include <plait/device.h>

namespace plait::detail::gpu {

/// Makes the runtime work on `device`, which exists, until `pop_context`.
cudaError_t push_context(CudaDevice device) noexcept;
void pop_context() noexcept;

}  // namespace plait::detail::gpu
