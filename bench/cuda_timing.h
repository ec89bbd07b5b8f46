#pragma once

// What the parts of plait_cuda_bench share.

#include <benchmark/benchmark.h>
#include <plait/cu.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

namespace plait::bench {

inline constexpr CudaDevice kGpu(0);
// Each step works on the next of several sets of tensors, which together are this many times the
// size of the L2 cache.
inline constexpr std::int64_t kCacheMultiple = 4;
inline constexpr std::int64_t kMostSets = 512;
// Steps between two events, so that the gap before the first launch is a small share.
inline constexpr std::int64_t kFewestSteps = 16;
inline constexpr int kBatches = 5;

inline std::int64_t cold_bytes() {
  static const auto l2 = static_cast<std::int64_t>(cu::device_properties(kGpu).l2_cache_bytes);
  return kCacheMultiple * l2;
}

// The count is fixed, since each run sets its tensors up again.
inline void time_with_events(benchmark::internal::Benchmark* added) {
  added->UseManualTime()->Iterations(kBatches)->Unit(benchmark::kMicrosecond);
}

/// Those of a file such as cuda_ops.tsv.
void add_operations(const std::string& path);

/// A Llama with random bfloat16 weights, as transformers would save it. `width` is a multiple of
/// 256.
void save_random_model(const std::filesystem::path& folder, std::int64_t width, std::int64_t layers,
                       std::int64_t vocabulary);

}  // namespace plait::bench
