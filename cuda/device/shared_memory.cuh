#pragma once

// Shared memory whose size is chosen at the launch, and copies into it that take no registers.

#ifndef PLAIT_CUDA_SIMULATOR
#include <cuda_pipeline_primitives.h>
#endif

#include "cuda/device/floats.cuh"
#include "cuda/device/launch.cuh"
#include "cuda/runtime/tuning.h"

namespace plait::detail::gpu {

/// Aligned to 16 bytes.
__device__ inline std::byte* dynamic_shared() {
#ifdef PLAIT_CUDA_SIMULATOR
  return cuda_sim::dynamic_shared;
#else
  extern __shared__ VectorWord vectors[];
  return reinterpret_cast<std::byte*>(vectors);
#endif
}

inline int most_shared_bytes() { return device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin); }

/// As `launch`, for a kernel that has no other shared memory than these `bytes`.
template <class... Parameters>
[[nodiscard]] cudaError_t launch_with_shared(void (*kernel)(Parameters...), dim3 blocks,
                                             dim3 threads, int bytes, cudaStream_t stream,
                                             const std::type_identity_t<Parameters>&... arguments) {
  constexpr int kWithoutAsking = 48 << 10;
  const cudaLaunchConfig_t config = {blocks, threads, static_cast<std::size_t>(bytes),
                                     stream, nullptr, 0};
  // It always asks for the most, so that no thread lowers the limit under another.
#ifdef PLAIT_CUDA_SIMULATOR
  const cudaError_t asked =
      bytes <= kWithoutAsking ? cudaSuccess : cuda_sim::allow_shared_bytes(most_shared_bytes());
  return asked != cudaSuccess ? asked : cuda_sim::launch(config, [=] { kernel(arguments...); });
#else
  const cudaError_t asked =
      bytes <= kWithoutAsking
          ? cudaSuccess
          : cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                 most_shared_bytes());
  return asked != cudaSuccess ? asked : cudaLaunchKernelEx(&config, kernel, arguments...);
#endif
}

/// A warp starts to copy `bytes` from any address. They land at `to + misalignment(from, 16)`, and
/// are there after `__pipeline_commit`, `__pipeline_wait_prior` and a barrier.
__device__ inline void start_warp_copy(std::byte* to, const std::byte* from, int bytes, int lane) {
  const int skew = misalignment(from, kVectorBytes);
  const int before = (kVectorBytes - skew) % kVectorBytes;
  const int head = before < bytes ? before : bytes;
  const int tail = head + (bytes - head) / kVectorBytes * kVectorBytes;
  to += skew;
#pragma unroll 1
  for (int at = head + lane * kVectorBytes; at < tail; at += kWarpLanes * kVectorBytes) {
    __pipeline_memcpy_async(to + at, from + at, kVectorBytes);
  }
  const int single = lane < head ? lane : tail + lane - head;
  if (single < bytes) to[single] = from[single];
}

}  // namespace plait::detail::gpu
