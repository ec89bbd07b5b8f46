#pragma once

#include "cuda/device/floats.cuh"

namespace plait::detail::gpu {

/// A `Run` as it lies in memory. A thread stalls at a load's first use, so to have several in
/// flight it loads them all before it decodes one.
template <class T>
struct RawRun {
  /// At a multiple of 16 bytes.
  __device__ static RawRun load(const std::byte* address) {
    RawRun raw;
#pragma unroll
    for (int at = 0; at < raw.pack.kBytes; at += kVectorBytes) {
      raw.pack.template set<kVectorBytes>(at / kVectorBytes, load_as<VectorWord>(address + at));
    }
    return raw;
  }

  __device__ Run decoded() const {
    Run run;
#pragma unroll
    for (int i = 0; i < Run::kLength; i += 2) {
      const float2 pair = decode_pair<T>(pack.template get<2 * sizeof(T)>(i / 2));
      run.values[i] = pair.x;
      run.values[i + 1] = pair.y;
    }
    return run;
  }

  Pack<sizeof(T), Run::kLength> pack;
};

}  // namespace plait::detail::gpu
