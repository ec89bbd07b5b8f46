#include "cuda/device/launch.cuh"
#include "cuda/device/pack.cuh"
#include "cuda/device/shared_memory.cuh"
#include "tests/cuda_sim/sample_kernels.h"

namespace cuda_sim::samples {
namespace {

using plait::detail::gpu::launch;
using plait::detail::gpu::VectorWord;

constexpr unsigned kAllLanes = 0xffffffff;

__global__ void store_kernel(int* out, int value, int stride) { out[threadIdx.x * stride] = value; }

__global__ void one_place_kernel(int* out) { *out = static_cast<int>(threadIdx.x); }

__global__ void vector_kernel(VectorWord* out) { *out = {}; }

__global__ void overrun_shared_kernel(int* out) {
  __shared__ int values[32];
  volatile int* unchecked = values;
  unchecked[threadIdx.x + 1] = 1;
  __syncthreads();
  out[threadIdx.x] = values[1];
}

__global__ void two_barriers_kernel() {
  if (threadIdx.x < 32) {  // NOLINT(bugprone-branch-clone): that is the mistake
    __syncthreads();
  } else {
    __syncthreads();
  }
}

__global__ void lame_shuffle_kernel(int* out) {
  if (threadIdx.x != 7) out[threadIdx.x] = __shfl_xor_sync(kAllLanes, 1, 1);
  __syncthreads();
}

template <int Pitch, bool Barrier>
__global__ void transpose_kernel(int* out, const int* in) {
  __shared__ int tile[32][Pitch];
  tile[threadIdx.y][threadIdx.x] = in[threadIdx.y * 32 + threadIdx.x];
  if (Barrier) __syncthreads();
  out[threadIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}

__global__ void sum_and_max_kernel(int* out, const int* in) {
  __shared__ int warp_sums[8];
  int sum = in[blockIdx.x * blockDim.x + threadIdx.x];
  atomicMax(&out[1], sum);
  for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(kAllLanes, sum, step);
  if (threadIdx.x % 32 == 31) warp_sums[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x >= 8) return;
  sum = warp_sums[threadIdx.x];
  for (unsigned step = 4; step > 0; step /= 2) sum += __shfl_down_sync(0xff, sum, step, 8);
  if (threadIdx.x == 0) atomicAdd(&out[0], sum);
}

__global__ void pass_on_kernel(int* out, unsigned mask, unsigned distance, bool guards_reuse) {
  __shared__ int values[64];
  const auto meet = [&] { __syncwarp((mask >> threadIdx.x % 32 & 1) != 0 ? mask : ~mask); };
  values[threadIdx.x] = static_cast<int>(threadIdx.x);
  meet();
  out[threadIdx.x] = values[threadIdx.x ^ distance] + (mask == kAllLanes ? values[threadIdx.x] : 0);
  if (guards_reuse) meet();
  values[threadIdx.x] = 0;
}

__global__ void through_shared_kernel(int* out, const int* in, bool waits) {
  int* const own = reinterpret_cast<int*>(dynamic_shared) + 4 * threadIdx.x;
  __pipeline_memcpy_async(own, in + 4 * threadIdx.x, 16);
  __pipeline_commit();
  __pipeline_wait_prior(waits ? 0 : 1);
  for (int i = 0; i < 4; ++i) out[4 * threadIdx.x + i] = own[i];
}

}  // namespace

cudaError_t pass_on(int* out, unsigned mask, unsigned distance, bool guards_reuse) {
  return launch(pass_on_kernel, 1, 64, nullptr, out, mask, distance, guards_reuse);
}

cudaError_t copy_through_shared(int* out, const int* in, int bytes, bool waits) {
  return plait::detail::gpu::launch_with_shared(through_shared_kernel, 1, 32, bytes, nullptr, out,
                                                in, waits);
}

cudaError_t store(int* out, int value, int threads, int stride, cudaStream_t stream) {
  return launch(store_kernel, 1, threads, stream, out, value, stride);
}

cudaError_t store_with_grid(int* out, dim3 grid) {
  return launch(store_kernel, grid, 1, nullptr, out, 0, 0);
}

cudaError_t store_to_one_place(int* out) { return launch(one_place_kernel, 1, 32, nullptr, out); }

cudaError_t store_vector(void* out) {
  return launch(vector_kernel, 1, 1, nullptr, static_cast<VectorWord*>(out));
}

cudaError_t overrun_shared(int* out) { return launch(overrun_shared_kernel, 1, 32, nullptr, out); }

cudaError_t wait_at_two_barriers() { return launch(two_barriers_kernel, 1, 64, nullptr); }

cudaError_t shuffle_without_one_lane(int* out) {
  return launch(lame_shuffle_kernel, 1, 32, nullptr, out);
}

cudaError_t transpose(int* out, const int* in, Tile tile) {
  const auto kernel = tile == Tile::Padded     ? transpose_kernel<33, true>
                      : tile == Tile::Unpadded ? transpose_kernel<32, true>
                                               : transpose_kernel<33, false>;
  return launch(kernel, 1, {32, 32}, nullptr, out, in);
}

cudaError_t sum_and_max(int* out, const int* in, int blocks) {
  return launch(sum_and_max_kernel, blocks, 256, nullptr, out, in);
}

}  // namespace cuda_sim::samples
