#pragma once

// Reading, summing and writing floats. A row's dtype is a run-time value: every thread takes the
// same branch, and one kernel serves all the mixes.

#include <plait/element_types.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "core/src/backend/rows.h"
#include "core/src/base/rounding.h"
#include "cuda/device/float_pairs.cuh"
#include "cuda/device/pack.cuh"

namespace plait::detail::gpu {

inline constexpr int kWarpLanes = 32;

inline constexpr int kMostRowThreads = 512;

/// For a block that takes a row: whole warps, with a few elements for each thread.
inline unsigned threads_for_row(std::int64_t length) {
  constexpr int kElementsPerThread = 4;
  const std::int64_t threads = round_up(ceil_div(length, kElementsPerThread), kWarpLanes);
  return static_cast<unsigned>(std::clamp<std::int64_t>(threads, kWarpLanes, kMostRowThreads));
}

/// Whether it is one of the dtypes that the functions here take.
__device__ inline bool moves_as_vectors(ScalarType dtype) {
  return dtype == kFloat32 || dtype == kFloat16 || dtype == kBFloat16;
}

/// Returns `visitor(T())` for the element type of such a dtype.
template <class Visitor>
__device__ auto with_float(ScalarType dtype, Visitor visitor) {
  if (dtype == kFloat32) return visitor(float());
  if (dtype == kFloat16) return visitor(Half());
  if (dtype != kBFloat16) __trap();
  return visitor(BFloat16());
}

__device__ inline float read(const Row& row, std::int64_t index) {
  return with_float(row.dtype, [&]<class T>(T) {
    const std::byte* address = row.from(index).data;
    if constexpr (std::is_same_v<T, float>) {
      return load_as<float>(address);
    } else {
      return decode_pair<T>(load_as<std::uint16_t>(address)).x;
    }
  });
}

__device__ inline void write(const Row& row, std::int64_t index, float value) {
  with_float(row.dtype, [&]<class T>(T) { store_as(row.from(index).data, T(value)); });
}

/// As many elements as one load can fetch of the narrower dtypes.
struct Run {
  static constexpr int kLength = 8;
  float values[kLength];
};

/// Whether the run from `first` on can move as vectors.
template <class T>
__device__ bool is_whole_run(const Row& row, std::int64_t first, std::int64_t length) {
  return row.step == sizeof(T) && first + Run::kLength <= length &&
         misalignment(row.from(first).data, kVectorBytes) == 0;
}

/// The elements from `first` on; 0 from `length` on.
__device__ inline Run read_run(const Row& row, std::int64_t first, std::int64_t length) {
  return with_float(row.dtype, [&]<class T>(T) {
    Run run;
    if (!is_whole_run<T>(row, first, length)) {
#pragma unroll
      for (int i = 0; i < Run::kLength; ++i) {
        run.values[i] =
            first + i < length ? read({row.data, scalar_type_of<T>, row.step}, first + i) : 0;
      }
      return run;
    }
    constexpr int kPerVector = kVectorBytes / sizeof(T);
#pragma unroll
    for (int at = 0; at < Run::kLength; at += kPerVector) {
      Pack<sizeof(T), kPerVector> vector;
      vector.template set<kVectorBytes>(0, load_as<VectorWord>(row.from(first + at).data));
#pragma unroll
      for (int i = 0; i < kPerVector / 2; ++i) {
        const float2 pair = decode_pair<T>(vector.template get<2 * sizeof(T)>(i));
        run.values[at + 2 * i] = pair.x;
        run.values[at + 2 * i + 1] = pair.y;
      }
    }
    return run;
  });
}

/// Those of its elements that come before `length`.
__device__ inline void write_run(const Row& row, std::int64_t first, std::int64_t length,
                                 const Run& run) {
  with_float(row.dtype, [&]<class T>(T) {
    if (!is_whole_run<T>(row, first, length)) {
#pragma unroll
      for (int i = 0; i < Run::kLength; ++i) {
        if (first + i < length) store_as(row.from(first + i).data, T(run.values[i]));
      }
      return;
    }
    constexpr int kPerVector = kVectorBytes / sizeof(T);
#pragma unroll
    for (int at = 0; at < Run::kLength; at += kPerVector) {
      Pack<sizeof(T), kPerVector> vector;
#pragma unroll
      for (int i = 0; i < kPerVector / 2; ++i) {
        vector.template set<2 * sizeof(T)>(
            i, encode_pair<T>({run.values[at + 2 * i], run.values[at + 2 * i + 1]}));
      }
      vector.store(row.from(first + at).data);
    }
  });
}

/// So many products are summed in float32, and those sums in float64, in which a long total still
/// takes up a small term.
inline constexpr int kTermsPerSum = 256;

/// The part of `a · b` in every `stride`th run, from the `first_run`th.
template <class Left>
__device__ float dot(const Left& a, const Row& b, std::int64_t length, int first_run, int stride) {
  double total = 0;
  for (std::int64_t k = first_run * Run::kLength; k < length;) {
    float sum = 0;
#pragma unroll 1
    for (int terms = 0; terms < kTermsPerSum && k < length; terms += Run::kLength) {
      const Run left = read_run(a, k, length);
      const Run right = read_run(b, k, length);
#pragma unroll
      for (int i = 0; i < Run::kLength; ++i) sum = fmaf(left.values[i], right.values[i], sum);
      k += stride * Run::kLength;
    }
    total += sum;
  }
  return static_cast<float>(total);
}

struct Plus {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

/// NaN is the largest.
struct Larger {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a > b || std::isnan(a) ? a : b;
  }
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

struct Itself {
  __device__ float operator()(float value) const { return value; }
};

/// Combines `term(element)` over a row, with all the threads of the block, as `across_block` does.
template <class T, class Combine, class Term>
__device__ T fold(const Row& x, std::int64_t length, T start, Combine combine, Term term,
                  T* shared) {
  T value = start;
  for (std::int64_t i = threadIdx.x; i < length; i += blockDim.x) {
    value = combine(value, static_cast<T>(term(read(x, i))));
  }
  return across_block(value, combine, shared);
}

}  // namespace plait::detail::gpu
