#pragma once

/// Marks what a shared build of the library exports. Not for use outside plait.
#define PLAIT_API __attribute__((visibility("default")))

/// Marks what CUDA kernels may call too.
#ifdef __CUDACC__
#define PLAIT_HOST_DEVICE __host__ __device__
#else
#define PLAIT_HOST_DEVICE
#endif
