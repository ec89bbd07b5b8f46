#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "core/src/base/rounding.h"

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

/// For a kernel that loops over its items, so that any number of them fits one grid.
inline unsigned blocks_for(std::int64_t items) {
  return static_cast<unsigned>(std::min<std::int64_t>(items, 1 << 20));
}

/// Calls `visit(item)` for this thread's share of `count` items.
template <class Visit>
__device__ void for_each_item(std::int64_t count, Visit visit) {
  for (std::int64_t item = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x; item < count;
       item += std::int64_t{gridDim.x} * blockDim.x) {
    visit(item);
  }
}

}  // namespace plait::detail::gpu
