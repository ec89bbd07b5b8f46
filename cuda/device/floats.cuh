#pragma once

// Reading, summing and writing floats. A row's dtype is a run-time value: every thread takes the
// same branch, and one kernel serves all the mixes.

#include <plait/element_types.h>

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "core/src/nn/plan.h"
#include "cuda/device/float_pairs.cuh"
#include "cuda/device/pack.cuh"

namespace plait::detail::gpu {

inline constexpr int kWarpLanes = 32;

/// Kernels loop over their items, so that any number of them fits one grid.
inline unsigned blocks_for(std::int64_t items) {
  return static_cast<unsigned>(std::min<std::int64_t>(items, 1 << 20));
}

__host__ __device__ constexpr std::int64_t pieces_in(std::int64_t count, std::int64_t piece) {
  return (count + piece - 1) / piece;
}

__device__ inline float2 decode_halves(ScalarType dtype, std::uint32_t pair) {
  return dtype == kFloat16 ? decode_pair<Half>(pair) : decode_pair<BFloat16>(pair);
}

__device__ inline float read(const Row& row, std::int64_t index) {
  const std::byte* address = row.from(index).data;
  if (row.dtype == kFloat32) return load_as<float>(address);
  return decode_halves(row.dtype, load_as<std::uint16_t>(address)).x;
}

__device__ inline void write(const Row& row, std::int64_t index, float value) {
  std::byte* address = row.from(index).data;
  if (row.dtype == kFloat32) return store_as(address, value);
  store_as(address, row.dtype == kFloat16 ? Half(value).bits : BFloat16(value).bits);
}

/// As many elements as one load can fetch of the narrower dtypes.
struct Run {
  static constexpr int kLength = 8;
  float values[kLength];
};

/// The elements from `first` on; 0 from `length` on.
__device__ inline Run read_run(const Row& row, std::int64_t first, std::int64_t length) {
  Run run;
  const std::byte* address = row.from(first).data;
  const bool wide = row.dtype == kFloat32;
  if (row.step != (wide ? 4 : 2) || first + Run::kLength > length ||
      misalignment(address, sizeof(uint4)) != 0) {
#pragma unroll
    for (int i = 0; i < Run::kLength; ++i)
      run.values[i] = first + i < length ? read(row, first + i) : 0;
    return run;
  }
  if (wide) {
    const auto low = load_as<float4>(address);
    const auto high = load_as<float4>(address + sizeof(float4));
    return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
  }
  const auto pairs = load_as<uint4>(address);
  const float2 a = decode_halves(row.dtype, pairs.x);
  const float2 b = decode_halves(row.dtype, pairs.y);
  const float2 c = decode_halves(row.dtype, pairs.z);
  const float2 d = decode_halves(row.dtype, pairs.w);
  return {{a.x, a.y, b.x, b.y, c.x, c.y, d.x, d.y}};
}

/// The part of `a · b` in every `stride`th run, from the `first_run`th.
__device__ inline float dot(const Row& a, const Row& b, std::int64_t length, int first_run,
                            int stride) {
  float total = 0;
  for (std::int64_t k = first_run * Run::kLength; k < length; k += stride * Run::kLength) {
    const Run left = read_run(a, k, length);
    const Run right = read_run(b, k, length);
#pragma unroll
    for (int i = 0; i < Run::kLength; ++i) total = fmaf(left.values[i], right.values[i], total);
  }
  return total;
}

struct Plus {
  __device__ float operator()(float a, float b) const { return a + b; }
};

/// NaN is the largest.
struct Larger {
  __device__ float operator()(float a, float b) const { return a > b || std::isnan(a) ? a : b; }
};

/// Every lane of the warp calls it, and gets the result.
template <class T, class Combine>
__device__ T across_warp(T value, Combine combine) {
#pragma unroll
  for (int distance = kWarpLanes / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(~0U, value, distance));
  }
  return value;
}

/// Every thread of the block calls it, and gets the result. It is a barrier too. `shared` has an
/// entry for each warp.
template <class T, class Combine>
__device__ T across_block(T value, Combine combine, T* shared) {
  value = across_warp(value, combine);
  if (threadIdx.x % kWarpLanes == 0) shared[threadIdx.x / kWarpLanes] = value;
  __syncthreads();
  value = shared[0];
  for (unsigned warp = 1; warp < blockDim.x / kWarpLanes; ++warp)
    value = combine(value, shared[warp]);
  __syncthreads();
  return value;
}

}  // namespace plait::detail::gpu
