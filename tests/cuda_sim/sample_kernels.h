#pragma once

// Kernels, most of them wrong on purpose, for the simulator's own tests.

#include <cuda_runtime_api.h>

namespace cuda_sim::samples {

/// Thread i stores `value` to `out[i * stride]`.
cudaError_t store(int* out, int value, int threads, int stride = 1, cudaStream_t stream = nullptr);
cudaError_t store_with_grid(int* out, dim3 grid);
/// Every thread stores its own number to `*out`.
cudaError_t store_to_one_place(int* out);
cudaError_t store_vector(void* out);
cudaError_t overrun_shared(int* out);
cudaError_t wait_at_two_barriers();
cudaError_t shuffle_without_one_lane(int* out);

enum class Tile { Padded, Unpadded, NoBarrier };

/// Of 32 x 32 integers.
cudaError_t transpose(int* out, const int* in, Tile tile);

/// 64 threads write their numbers to shared memory, read that at `number ^ distance`, and with a
/// full mask add their own. Only `__syncwarp` parts the steps, for the lanes of `mask` and the
/// rest.
cudaError_t pass_on(int* out, unsigned mask, unsigned distance, bool guards_reuse = true);

/// 32 threads copy 128 integers through so many `bytes` of dynamic shared memory.
cudaError_t copy_through_shared(int* out, const int* in, int bytes, bool waits);

/// Adds the sum of `blocks * 256` integers to `out[0]`, and raises `out[1]` to their maximum.
cudaError_t sum_and_max(int* out, const int* in, int blocks);

}  // namespace cuda_sim::samples
