// A block takes a bundle of queries through their keys, a tile at a time, with a running softmax.
// The tile's keys, and then its values, lie in shared memory as float32, so any layout will do.
// Each warp has some of the queries: a lane scores one key for them, and then sums some columns.

#include <cfloat>

#include "cuda/device/launch.cuh"
#include "cuda/nn/queries.cuh"
#include "cuda/runtime/kernels.h"

namespace plait::detail::gpu {
namespace {

constexpr int kThreads = 128;
constexpr int kWarps = kThreads / kWarpLanes;
constexpr int kPerWarp = kTiledQueries / kWarps;
constexpr int kTileKeys = kWarpLanes;
static_assert(kTiledQueries == kTileKeys, "one kind of tile holds both");

/// `kWidth` adjacent columns of some queries, keys or values.
template <int kWidth>
struct alignas(kVectorBytes) Tile {
  /// By the whole block, from column `first` of each `row_at(i)`, whose data may be null. What a
  /// row of `length` lacks is 0.
  template <class RowAt>
  __device__ void fill(RowAt row_at, std::int64_t first, std::int64_t length) {
    constexpr int kRuns = kWidth / Run::kLength;
#pragma unroll 1
    for (int i = static_cast<int>(threadIdx.x); i < kTileKeys * kRuns; i += kThreads) {
      const int column = i % kRuns * Run::kLength;
      const Row row = row_at(i / kRuns);
      const Run run = row.data != nullptr ? read_run(row, first + column, length) : Run{};
#pragma unroll
      for (int j = 0; j < Run::kLength; ++j) rows[i / kRuns][column + j] = run.values[j];
    }
  }

  __device__ float4 four(int row, int column) const {
    return *reinterpret_cast<const float4*>(&rows[row][column]);
  }

  // A vector of padding puts the vectors of neighbouring rows in different banks.
  float rows[kTileKeys][kWidth + 4];
};

/// Of a warp's queries with this lane's key, over the first `columns`.
template <int kWidth>
__device__ void add_products(float (&products)[kPerWarp], const Tile<kWidth>& queries,
                             int first_query, const Tile<kWidth>& keys, int lane,
                             std::int64_t columns) {
  float sums[kPerWarp] = {};
#pragma unroll 2
  for (int column = 0; column < kWidth && column < columns; column += 4) {
    const float4 k = keys.four(lane, column);
#pragma unroll
    for (int i = 0; i < kPerWarp; ++i) {
      const float4 q = queries.four(first_query + i, column);
      sums[i] = fmaf(q.w, k.w, fmaf(q.z, k.z, fmaf(q.y, k.y, fmaf(q.x, k.x, sums[i]))));
    }
  }
#pragma unroll
  for (int i = 0; i < kPerWarp; ++i) products[i] += sums[i];
}

/// Of one key, for each of a warp's queries. They move as vectors.
struct alignas(kVectorBytes) Weights {
  float of[kPerWarp];
};

/// A query's softmax so far, as one lane holds it.
template <int kColumns>
struct Running {
  /// Every lane of the warp calls it, and gets the weight of its own score.
  __device__ float weigh(float score) {
    const float new_peak = Larger()(peak, across_warp(score, Larger()));
    const float shrink = expf(peak - new_peak);
    const float weight = expf(score - new_peak);
    peak = new_peak;
    total = fmaf(total, shrink, weight);
#pragma unroll
    for (float& sum : sums) sum *= shrink;
    return weight;
  }

  float peak = -FLT_MAX;
  /// Of this lane's keys.
  float total = 0;
  /// Of all keys, in the columns `lane`, `lane + 32` and so on.
  float sums[kColumns] = {};
};

/// An item is a bundle, and a strip of `kWidth` columns of its output.
template <int kWidth>
__global__ void __launch_bounds__(kThreads, 2)
    attention_kernel(const __grid_constant__ AttentionPlan plan, const std::int64_t items) {
  constexpr int kColumns = kWidth / kWarpLanes;
  __shared__ Query queries[kTiledQueries];
  __shared__ Tile<kWidth> query_tile;
  __shared__ Tile<kWidth> tile;
  __shared__ Weights weights[kWarps][kTileKeys];
  const auto thread = static_cast<int>(threadIdx.x);
  const int lane = thread % kWarpLanes;
  const int warp = thread / kWarpLanes;
  const int first_query = warp * kPerWarp;
  const std::int64_t strips = ceil_div(plan.value_size, kWidth);

  for (std::int64_t item = blockIdx.x; item < items; item += gridDim.x) {
    const Bundle<kTiledQueries> bundle(plan, item / strips);
    const std::int64_t strip = item % strips * kWidth;
    const bool has_queries = first_query < bundle.size;
    if (thread < kTiledQueries) queries[thread] = bundle[thread];
    __syncthreads();

    Running<kColumns> running[kPerWarp];
    for (std::int64_t first = bundle.begin; first < bundle.end; first += kTileKeys) {
      const auto fill_tile = [&](const Matrix& from, std::int64_t column, std::int64_t length) {
        tile.fill([&](int i) { return bundle.may_read(first + i) ? from.row(first + i) : Row(); },
                  column, length);
      };
      float products[kPerWarp] = {};
      for (std::int64_t column = 0; column < plan.key_size; column += kWidth) {
        if (first == bundle.begin || plan.key_size > kWidth) {
          query_tile.fill([&](int i) { return queries[i].row_of(plan.query); }, column,
                          plan.key_size);
        }
        fill_tile(bundle.keys(), column, plan.key_size);
        __syncthreads();
        if (has_queries)
          add_products(products, query_tile, first_query, tile, lane, plan.key_size - column);
        __syncthreads();
      }

      fill_tile(bundle.values(), strip, plan.value_size);
      if (has_queries) {
        const std::int64_t key = first + lane;
        const bool is_read = bundle.may_read(key);
        Weights own;
#pragma unroll
        for (int i = 0; i < kPerWarp; ++i) {
          const Query& query = queries[first_query + i];
          const bool shown = is_read && query.sees(plan, key);
          const float weight =
              running[i].weigh(shown ? query.score(plan, key, products[i]) : -INFINITY);
          own.of[i] = shown ? weight : kHidden;
        }
        weights[warp][lane] = own;
      }
      __syncthreads();
#pragma unroll 4
      for (int key = 0; has_queries && key < kTileKeys; ++key) {
        const Weights weight = weights[warp][key];
        float terms[kColumns];
#pragma unroll
        for (int j = 0; j < kColumns; ++j) terms[j] = tile.rows[key][j * kWarpLanes + lane];
#pragma unroll
        for (int i = 0; i < kPerWarp; ++i) {
          if (weight.of[i] == kHidden) continue;
#pragma unroll
          for (int j = 0; j < kColumns; ++j)
            running[i].sums[j] = fmaf(weight.of[i], terms[j], running[i].sums[j]);
        }
      }
      __syncthreads();
    }

#pragma unroll
    for (int i = 0; i < kPerWarp; ++i) {
      if (first_query + i >= bundle.size) break;
      const float total = across_warp(running[i].total, Plus());
      const Row out = queries[first_query + i].row_of(plan.out);
#pragma unroll
      for (int j = 0; j < kColumns; ++j) {
        const std::int64_t column = strip + (j * kWarpLanes + lane);
        if (column < plan.value_size)
          write(out, column, total != 0 ? running[i].sums[j] / total : 0);
      }
    }
    __syncthreads();
  }
}

template <int kWidth>
cudaError_t launch_as(const AttentionPlan& plan, cudaStream_t stream) {
  const std::int64_t items = Bundle<kTiledQueries>::count(plan) * ceil_div(plan.value_size, kWidth);
  return launch(attention_kernel<kWidth>, blocks_for(items), kThreads, stream, plan, items);
}

}  // namespace

cudaError_t launch_plan(const AttentionPlan& plan, cudaStream_t stream) {
  return std::max(plan.key_size, plan.value_size) <= 64 ? launch_as<64>(plan, stream)
                                                        : launch_as<128>(plan, stream);
}

}  // namespace plait::detail::gpu
