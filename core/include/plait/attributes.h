#pragma once

// Every public header includes this one first. Only a missing file stops the compiler at once:
// `#error` would be followed by hundreds of others.
#if __cplusplus <= 201703L
#include <plait needs C++20 or later: compile with -std=c++20>
#endif

/// Marks what a shared build of the library exports. Not for use outside plait.
#define PLAIT_API __attribute__((visibility("default")))

/// Marks what CUDA kernels may call too.
#ifdef __CUDACC__
#define PLAIT_HOST_DEVICE __host__ __device__
#else
#define PLAIT_HOST_DEVICE
#endif
