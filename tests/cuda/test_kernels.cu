#include <plait/convert.h>
#include <plait/cu.h>
#include <plait/dispatch.h>
#include <plait/factories.h>

#include <stdexcept>

#include "cuda/device/launch.cuh"
#include "tests/cuda/test_kernels.h"

namespace plait::test {
namespace {

using detail::ceil_div;
using detail::gpu::launch;

constexpr int kThreads = 256;

void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorName(error));
}

__global__ void busy_kernel() {
#ifdef __CUDA_ARCH__
  for (const long long start = clock64(); clock64() - start < 50'000'000;) continue;
#endif
}

__global__ void sequence_kernel(Accessor<std::uint32_t, 1> out, std::uint32_t first,
                                std::uint32_t step) {
  const std::uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < out.size(0)) out[i] = first + i * step;
}

template <class T>
__global__ void compare_kernel(Accessor<std::int32_t, 0> wrong, Accessor<const T, 1> converted,
                               Accessor<const float, 1> source) {
  const std::uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= source.size(0)) return;
  const auto expected = convert<T>(source[i]).bits;
  const auto actual = converted[i].bits;
  const bool both_nan = T::Format::is_nan(expected) && T::Format::is_nan(actual);
  if (actual != expected && !both_nan) atomicAdd(&wrong(), 1);
}

}  // namespace

void keep_busy(const Stream& stream) { check(launch(busy_kernel, 1, 1, stream.handle())); }

void write_sequence(const Tensor& out, std::uint32_t first, std::uint32_t step,
                    const Stream& stream) {
  check(launch(sequence_kernel, ceil_div(out.numel(), kThreads), kThreads, stream.handle(),
               cu::mutable_accessor<std::uint32_t, 1>(out, stream), first, step));
}

std::int64_t count_wrong_casts(const Tensor& converted, const Tensor& source) {
  const Tensor wrong = zeros({}, {.dtype = kInt32, .device = source.device()});
  dispatch_floating(converted.scalar_type(), [&]<class T>() {
    if constexpr (SmallFloatElement<T>) {
      check(launch(compare_kernel<T>, ceil_div(source.numel(), kThreads), kThreads, nullptr,
                   cu::mutable_accessor<std::int32_t, 0>(wrong), cu::accessor<T, 1>(converted),
                   cu::accessor<float, 1>(source)));
    } else {
      throw std::invalid_argument("count_wrong_casts takes a small float");
    }
  });
  return wrong.item<std::int64_t>();
}

}  // namespace plait::test
