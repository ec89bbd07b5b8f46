// A team of lanes takes a key and its value, each lane a run of them, and keeps a running softmax
// of its own for each query of a bundle. The teams of a block are merged at its end, and the blocks
// of a bundle by a second kernel. Blocks take tiles of keys in turn, so that they share the work
// however a mask cuts it.

#include <bit>
#include <cfloat>

#include "cuda/device/launch.cuh"
#include "cuda/device/raw_run.cuh"
#include "cuda/nn/queries.cuh"
#include "cuda/nn/split_attention.h"
#include "cuda/runtime/tuning.h"

namespace plait::detail::gpu {
namespace {

constexpr int kThreads = 128;
/// So many keys, and as many values, are in flight for each team.
constexpr int kKeysAtOnce = 4;
constexpr int kLargestHead = kWarpLanes * Run::kLength;
constexpr int kMostSplits = 64;
/// As many queries as a lane has registers for.
constexpr int kSharers = 4;

/// Parts of a softmax. Each is its peak, its total weight, and its weighted sum of the values.
struct Parts {
  static constexpr int kHeader = 2;

  __device__ float* operator[](std::int64_t part) const { return data + part * pitch; }

  float* data;
  std::int64_t pitch;
};

struct Merged {
  __device__ Merged(const Parts& parts, int count, int column) {
    for (int i = 0; i < count; ++i) peak = Larger()(peak, parts[i][0]);
    for (int i = 0; i < count; ++i) {
      const float share = expf(parts[i][0] - peak);
      total = fmaf(share, parts[i][1], total);
      sum = fmaf(share, parts[i][Parts::kHeader + column], sum);
    }
  }

  __device__ float result() const { return total != 0 ? sum / total : 0; }

  float peak = -FLT_MAX;
  float total = 0;
  float sum = 0;
};

/// A query's softmax so far, as one lane of a team holds it.
struct Running {
  /// Turns the products with the keys `key_at(i)` into weights, and shrinks the sums to suit them.
  template <class KeyAt>
  __device__ void weigh(const AttentionPlan& plan, const Query& query, KeyAt key_at,
                        const bool (&is_read)[kKeysAtOnce], float (&numbers)[kKeysAtOnce]) {
    bool shown[kKeysAtOnce];
    float new_peak = peak;
#pragma unroll
    for (int i = 0; i < kKeysAtOnce; ++i) {
      shown[i] = is_read[i] && query.sees(plan, key_at(i));
      numbers[i] = shown[i] ? query.score(plan, key_at(i), numbers[i]) : -INFINITY;
      new_peak = Larger()(new_peak, numbers[i]);
    }
    const float shrink = expf(peak - new_peak);
    peak = new_peak;
    total *= shrink;
#pragma unroll
    for (float& sum : sums.values) sum *= shrink;
#pragma unroll
    for (int i = 0; i < kKeysAtOnce; ++i) {
      const float weight = expf(numbers[i] - peak);
      total += weight;
      numbers[i] = shown[i] ? weight : kHidden;
    }
  }

  __device__ void add(float weight, const Run& value) {
    if (weight == kHidden) return;
#pragma unroll
    for (int j = 0; j < Run::kLength; ++j)
      sums.values[j] = fmaf(weight, value.values[j], sums.values[j]);
  }

  __device__ void store(float* part, int column) const {
    if (column == 0) {
      part[0] = peak;
      part[1] = total;
    }
#pragma unroll
    for (int j = 0; j < Run::kLength; ++j) part[Parts::kHeader + column + j] = sums.values[j];
  }

  float peak = -FLT_MAX;
  float total = 0;
  Run sums = {};
};

/// `T` is the dtype of the keys and the values. The grid is bundles by splits.
template <class T, int kQueries>
__global__ void __launch_bounds__(kThreads, 2)
    split_attention_kernel(const __grid_constant__ AttentionPlan plan, const int team_size,
                           const Parts partials) {
  __shared__ Query queries[kQueries];
  __shared__ float shared[kQueries][kThreads * (Parts::kHeader + Run::kLength)];
  const auto thread = static_cast<int>(threadIdx.x);
  const int teams = kThreads / team_size;
  const int team = thread / team_size;
  const int column = thread % team_size * Run::kLength;
  const std::int64_t tile = std::int64_t{teams} * kKeysAtOnce;
  const Bundle<kQueries> bundle(plan, blockIdx.x);
  if (thread < kQueries) queries[thread] = bundle[thread];
  __syncthreads();
  Run own[kQueries];
#pragma unroll
  for (int q = 0; q < kQueries; ++q)
    own[q] = read_run(queries[q].row_of(plan.query), column, plan.key_size);

  Running running[kQueries];
  for (std::int64_t first = bundle.begin + blockIdx.y * tile; first < bundle.end;
       first += gridDim.y * tile) {
    const auto key_at = [&](int i) { return first + (i * teams + team); };
    bool is_read[kKeysAtOnce];
    bool reads_any = false;
    RawRun<T> key[kKeysAtOnce];
    RawRun<T> value[kKeysAtOnce];
#pragma unroll
    for (int i = 0; i < kKeysAtOnce; ++i) reads_any |= is_read[i] = bundle.may_read(key_at(i));
#pragma unroll
    for (int i = 0; i < kKeysAtOnce; ++i) {
      if (is_read[i] && column < plan.key_size)
        key[i] = RawRun<T>::load(bundle.keys().from(key_at(i), column).first.data);
      if (is_read[i] && column < plan.value_size)
        value[i] = RawRun<T>::load(bundle.values().from(key_at(i), column).first.data);
    }

    // Products, and then weights.
    float numbers[kQueries][kKeysAtOnce] = {};
#pragma unroll
    for (int i = 0; i < kKeysAtOnce; ++i) {
      const Run run = key[i].decoded();
#pragma unroll
      for (int q = 0; q < kQueries; ++q) {
#pragma unroll
        for (int j = 0; j < Run::kLength; ++j)
          numbers[q][i] = fmaf(own[q].values[j], run.values[j], numbers[q][i]);
      }
    }
    for (int distance = team_size / 2; distance > 0; distance /= 2) {
#pragma unroll
      for (auto& products : numbers) {
#pragma unroll
        for (float& product : products) product += __shfl_xor_sync(~0U, product, distance);
      }
    }
    if (!reads_any) continue;
#pragma unroll
    for (int q = 0; q < kQueries; ++q)
      running[q].weigh(plan, queries[q], key_at, is_read, numbers[q]);
#pragma unroll
    for (int i = 0; i < kKeysAtOnce; ++i) {
      const Run run = value[i].decoded();
#pragma unroll
      for (int q = 0; q < kQueries; ++q) running[q].add(numbers[q][i], run);
    }
  }

  const auto parts_of = [&](int q) {
    return Parts{shared[q], Parts::kHeader + team_size * Run::kLength};
  };
#pragma unroll
  for (int q = 0; q < kQueries; ++q) running[q].store(parts_of(q)[team], column);
  __syncthreads();
  const auto used = static_cast<int>(bundle.end < teams ? bundle.end : teams);
  const auto columns = static_cast<int>(plan.value_size);
  for (int item = thread; item < bundle.size * columns; item += kThreads) {
    const Query& query = queries[item / columns];
    const int i = item % columns;
    const Merged merged(parts_of(item / columns), used, i);
    if (gridDim.y == 1) {
      write(query.row_of(plan.out), i, merged.result());
      continue;
    }
    const std::int64_t number =
        (query.entry * plan.heads + query.head) * plan.queries + query.index;
    float* const part = partials[number * gridDim.y + blockIdx.y];
    part[Parts::kHeader + i] = merged.sum;
    if (i > 0) continue;
    part[0] = merged.peak;
    part[1] = merged.total;
  }
}

/// A block for each query, and a thread for each column.
__global__ void __launch_bounds__(kLargestHead)
    merge_splits_kernel(const __grid_constant__ AttentionPlan plan, const int splits,
                        const Parts partials) {
  const std::int64_t number = blockIdx.x;
  const Query query = {number / plan.queries / plan.heads, number / plan.queries % plan.heads,
                       number % plan.queries};
  const Merged merged({partials[number * splits], partials.pitch}, splits,
                      static_cast<int>(threadIdx.x));
  write(query.row_of(plan.out), threadIdx.x, merged.result());
}

bool lies_in_runs(const Heads& heads, std::int64_t size) {
  const Row& row = heads.first.first;
  return size % Run::kLength == 0 && size <= kLargestHead && row.step == element_size(row.dtype) &&
         misalignment(row.data, kVectorBytes) == 0 &&
         (heads.first.pitch | heads.head_stride | heads.batch_stride) % kVectorBytes == 0;
}

int team_size_of(const AttentionPlan& plan) {
  return static_cast<int>(
      std::bit_ceil<std::uint64_t>(std::max(plan.key_size, plan.value_size) / Run::kLength));
}

std::int64_t queries_of(const AttentionPlan& plan) {
  return plan.batch * plan.heads * plan.queries;
}

int multiprocessors() { return device_attribute(cudaDevAttrMultiProcessorCount); }

std::int64_t most_splits(const AttentionPlan& plan) {
  const int tile = kThreads / team_size_of(plan) * kKeysAtOnce;
  return std::clamp<std::int64_t>(ceil_div(plan.window, tile), 1, kMostSplits);
}

/// Shared reads make fewer blocks, which must still leave no multiprocessor idle.
bool shares_reads(const AttentionPlan& plan) {
  return plan.queries * plan.heads_per_group > 1 &&
         Bundle<kSharers>::count(plan) * most_splits(plan) >= multiprocessors();
}

std::int64_t bundles_of(const AttentionPlan& plan) {
  return shares_reads(plan) ? Bundle<kSharers>::count(plan) : queries_of(plan);
}

/// The other kernel does less for each score, but cannot split the keys. It gets what would half
/// fill its bundles, and half the GPU.
bool has_many_queries(const AttentionPlan& plan) {
  return 2 * plan.queries * plan.heads_per_group >= kTiledQueries &&
         2 * Bundle<kTiledQueries>::count(plan) >= multiprocessors();
}

template <int kQueries>
auto kernel_for(ScalarType dtype) {
  return dtype == kFloat32   ? split_attention_kernel<float, kQueries>
         : dtype == kFloat16 ? split_attention_kernel<Half, kQueries>
                             : split_attention_kernel<BFloat16, kQueries>;
}

}  // namespace

int attention_splits(const AttentionPlan& plan) {
  if (!lies_in_runs(plan.key, plan.key_size) || !lies_in_runs(plan.value, plan.value_size) ||
      plan.key.first.first.dtype != plan.value.first.first.dtype || queries_of(plan) > INT32_MAX ||
      has_many_queries(plan)) {
    return 0;
  }
  const int blocks = tuning().attention_blocks * multiprocessors();
  return static_cast<int>(
      std::clamp<std::int64_t>(blocks / bundles_of(plan), 1, most_splits(plan)));
}

cudaError_t launch_split_attention(const AttentionPlan& plan, int splits, float* partials,
                                   cudaStream_t stream) {
  const ScalarType dtype = plan.key.first.first.dtype;
  const auto kernel = shares_reads(plan) ? kernel_for<kSharers>(dtype) : kernel_for<1>(dtype);
  const dim3 blocks(static_cast<unsigned>(bundles_of(plan)), splits);
  const Parts parts = {partials, Parts::kHeader + plan.value_size};
  const cudaError_t result =
      launch(kernel, blocks, kThreads, stream, plan, team_size_of(plan), parts);
  if (result != cudaSuccess || splits == 1) return result;
  return launch(merge_splits_kernel, static_cast<unsigned>(queries_of(plan)),
                static_cast<unsigned>(plan.value_size), stream, plan, splits, parts);
}

}  // namespace plait::detail::gpu
