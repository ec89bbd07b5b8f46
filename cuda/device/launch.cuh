#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <type_traits>

#ifdef PLAIT_CUDA_SIMULATOR
#include "tests/cuda_sim/simulator.h"
#endif

namespace plait::detail::gpu {

/// Starts `kernel` on `stream`, which belongs to the current device. Unlike `<<<..>>>` this returns
/// the error of this launch alone, and it is C++ that the simulator can compile.
template <class... Parameters>
[[nodiscard]] cudaError_t launch(void (*kernel)(Parameters...), dim3 blocks, dim3 threads,
                                 cudaStream_t stream,
                                 const std::type_identity_t<Parameters>&... arguments) {
  static_assert((std::is_trivially_copyable_v<Parameters> && ...));
  static_assert((sizeof(Parameters) + ... + 0) <= 4096, "too much for a kernel's parameters");
  cudaLaunchConfig_t config = {};
  config.gridDim = blocks;
  config.blockDim = threads;
  config.stream = stream;
#ifdef PLAIT_CUDA_SIMULATOR
  return cuda_sim::launch(config, [=] { kernel(arguments...); });
#else
  return cudaLaunchKernelEx(&config, kernel, arguments...);
#endif
}

/// How many groups of `group` it takes to cover `count`.
constexpr std::uint32_t groups_of(std::int64_t group, std::int64_t count) {
  return static_cast<std::uint32_t>((count + group - 1) / group);
}

}  // namespace plait::detail::gpu
