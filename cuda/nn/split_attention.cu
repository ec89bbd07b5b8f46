// A team of lanes takes a key and its value, each lane a run of them, and keeps a running softmax
// of its own. The teams of a block are merged at its end, and the blocks of a query by a second
// kernel. Blocks take tiles of keys in turn, so that they share the work however a mask cuts it.

#include <bit>
#include <cfloat>

#include "cuda/device/launch.cuh"
#include "cuda/device/raw_run.cuh"
#include "cuda/nn/split_attention.h"
#include "cuda/runtime/tuning.h"

namespace plait::detail::gpu {
namespace {

constexpr int kThreads = 128;
/// So many keys, and as many values, are in flight for each team.
constexpr int kKeysAtOnce = 4;
constexpr int kLargestHead = kWarpLanes * Run::kLength;
constexpr int kMostSplits = 64;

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

struct Query {
  __device__ Query(const AttentionPlan& plan, std::int64_t number)
      : index(number % plan.queries),
        head(number / plan.queries % plan.heads),
        entry(number / plan.queries / plan.heads) {}

  __device__ Row row_of(const Heads& heads) const { return heads.at(entry, head).row(index); }

  std::int64_t index, head, entry;
};

/// `T` is the dtype of the keys and the values. The grid is queries by splits.
template <class T>
__global__ void __launch_bounds__(kThreads, 2)
    split_attention_kernel(const __grid_constant__ AttentionPlan plan, const int team_size,
                           const Parts partials) {
  __shared__ float shared[kThreads * (Parts::kHeader + Run::kLength)];
  const auto thread = static_cast<int>(threadIdx.x);
  const int teams = kThreads / team_size;
  const int team = thread / team_size;
  const int column = thread % team_size * Run::kLength;
  const Query query(plan, blockIdx.x);
  const Run own = read_run(query.row_of(plan.query), column, plan.key_size);
  const Matrix keys = plan.key.at(query.entry, query.head / plan.heads_per_group);
  const Matrix values = plan.value.at(query.entry, query.head / plan.heads_per_group);
  const Row mask = plan.key_mask.row(query.entry);
  const Row bias = query.row_of(plan.bias);
  const std::int64_t seen = plan.keys_seen_by(query.index);
  const std::int64_t passed = plan.keys_passed_by(query.index);
  const std::int64_t tile = std::int64_t{teams} * kKeysAtOnce;

  float peak = -FLT_MAX;
  float total = 0;
  Run sums = {};
  for (std::int64_t first = (passed > 0 ? passed : 0) + blockIdx.y * tile; first < seen;
       first += gridDim.y * tile) {
    const auto key_at = [&](int i) { return first + (i * teams + team); };
    bool shown[kKeysAtOnce];
    RawRun<T> key[kKeysAtOnce];
    RawRun<T> value[kKeysAtOnce];
#pragma unroll
    for (int i = 0; i < kKeysAtOnce; ++i) {
      shown[i] =
          key_at(i) < seen && (mask.data == nullptr || *mask.from(key_at(i)).data != std::byte{0});
    }
#pragma unroll
    for (int i = 0; i < kKeysAtOnce; ++i) {
      if (shown[i] && column < plan.key_size)
        key[i] = RawRun<T>::load(keys.from(key_at(i), column).first.data);
      if (shown[i] && column < plan.value_size)
        value[i] = RawRun<T>::load(values.from(key_at(i), column).first.data);
    }
#pragma unroll
    for (int i = 0; i < kKeysAtOnce; ++i) {
      if (first + (i * teams + thread / kWarpLanes * kWarpLanes / team_size) >= seen)
        break;  // the whole warp
      const Run run = key[i].decoded();
      float score = 0;
#pragma unroll
      for (int j = 0; j < Run::kLength; ++j) score = fmaf(own.values[j], run.values[j], score);
      for (int distance = team_size / 2; distance > 0; distance /= 2)
        score += __shfl_xor_sync(~0U, score, distance);
      if (!shown[i]) continue;
      score *= plan.scale;
      if (plan.softcap != 0) score = plan.softcap * tanhf(score);
      if (bias.data != nullptr) score += read(bias, key_at(i));
      const float new_peak = Larger()(peak, score);
      const float shrink = expf(peak - new_peak);
      const float weight = expf(score - new_peak);
      peak = new_peak;
      total = fmaf(total, shrink, weight);
      const Run terms = value[i].decoded();
#pragma unroll
      for (int j = 0; j < Run::kLength; ++j)
        sums.values[j] = fmaf(weight, terms.values[j], sums.values[j] * shrink);
    }
  }

  const Parts parts = {shared, Parts::kHeader + team_size * Run::kLength};
  if (column == 0) {
    parts[team][0] = peak;
    parts[team][1] = total;
  }
#pragma unroll
  for (int j = 0; j < Run::kLength; ++j) parts[team][Parts::kHeader + column + j] = sums.values[j];
  __syncthreads();
  const auto used = static_cast<int>(seen < teams ? seen : teams);
  for (int i = thread; i < plan.value_size; i += kThreads) {
    const Merged merged(parts, used, i);
    if (gridDim.y == 1) {
      write(query.row_of(plan.out), i, merged.result());
      continue;
    }
    float* const part = partials[std::int64_t{blockIdx.x} * gridDim.y + blockIdx.y];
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
  const Merged merged({partials[std::int64_t{blockIdx.x} * splits], partials.pitch}, splits,
                      static_cast<int>(threadIdx.x));
  write(Query(plan, blockIdx.x).row_of(plan.out), threadIdx.x, merged.result());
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

}  // namespace

int attention_splits(const AttentionPlan& plan) {
  if (!lies_in_runs(plan.key, plan.key_size) || !lies_in_runs(plan.value, plan.value_size) ||
      plan.key.first.first.dtype != plan.value.first.first.dtype || queries_of(plan) > INT32_MAX) {
    return 0;
  }
  const int blocks = tuning().attention_blocks * device_attribute(cudaDevAttrMultiProcessorCount);
  const int tile = kThreads / team_size_of(plan) * kKeysAtOnce;
  return static_cast<int>(std::clamp<std::int64_t>(
      std::min(blocks / queries_of(plan), ceil_div(plan.window, tile)), 1, kMostSplits));
}

cudaError_t launch_split_attention(const AttentionPlan& plan, int splits, float* partials,
                                   cudaStream_t stream) {
  const ScalarType dtype = plan.key.first.first.dtype;
  const auto kernel = dtype == kFloat32   ? split_attention_kernel<float>
                      : dtype == kFloat16 ? split_attention_kernel<Half>
                                          : split_attention_kernel<BFloat16>;
  const auto queries = static_cast<unsigned>(queries_of(plan));
  const Parts parts = {partials, Parts::kHeader + plan.value_size};
  const cudaError_t result =
      launch(kernel, dim3(queries, splits), kThreads, stream, plan, team_size_of(plan), parts);
  if (result != cudaSuccess || splits == 1) return result;
  return launch(merge_splits_kernel, queries, static_cast<unsigned>(plan.value_size), stream, plan,
                splits, parts);
}

}  // namespace plait::detail::gpu
