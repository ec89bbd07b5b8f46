// A block for each row. Nothing is sorted: the rank at which the tokens' count or weight reaches a
// limit is found by bisection, while each thread sifts a list of its own tokens. That list is
// nearly always short after its first pass, since the threads' best tokens alone give a close
// bound.

#include "core/src/nn/sample_plan.h"
#include "cuda/device/floats.cuh"
#include "cuda/device/launch.cuh"
#include "cuda/runtime/kernels.h"

namespace plait::detail::gpu {
namespace {

constexpr Rank kScoreBits = ~Rank{0} << 32;

struct Higher {
  __device__ Rank operator()(Rank a, Rank b) const { return a > b ? a : b; }
};

struct Lower {
  __device__ Rank operator()(Rank a, Rank b) const { return a < b ? a : b; }
};

template <class T, class Combine>
__device__ T across_row(T value, Combine combine) {
  __shared__ T shared[kMostRowThreads / kWarpLanes];
  return across_block(value, combine, shared);
}

/// The highest rank in (low, high] from which on the measures of the tokens that `each` gives add
/// up to `limit`; or `low`. `high` is a token's. `each` may leave out those below its first
/// argument.
template <class Each, class Measure>
__device__ Rank bisect(Rank low, Rank high, double limit, Each each, Measure measure) {
  while (low < high) {
    const Rank middle = high - (high - low) / 2;
    double sum = 0;
    Rank over = high;
    Rank under = low;
    each(low, [&](Rank rank) {
      if (rank < middle) return void(under = Higher()(under, rank));
      sum += measure(rank);
      over = Lower()(over, rank);
    });
    if (across_row(sum, Plus()) >= limit) {
      low = across_row(over, Lower());
    } else {
      high = across_row(under, Higher());
    }
  }
  return low;
}

/// One thread's tokens of a row. All the threads of the block make the same calls.
class Tokens {
 public:
  __device__ Tokens(const SamplePlan& plan, std::int64_t row, Rank* list)
      : plan_(plan),
        logits_(plan.rows.row(SamplePlan::kLogits, row)),
        history_(plan.rows.row(SamplePlan::kHistory, row)),
        list_(list) {
    each([&](Rank rank) { best_ = Higher()(best_, rank); });
    first_ = across_row(best_, Higher());
  }

  __device__ Rank first() const { return first_; }

  __device__ void filter() {
    if (plan_.coldness == 0) return void(floor_ = first_);
    if (plan_.top_k > 0) {
      floor_ = reach(static_cast<double>(plan_.top_k), [](Rank) { return 1.F; }) & kScoreBits;
    }
    if (plan_.top_p < 1) floor_ = reach(plan_.top_p);
    least_weight_ = plan_.min_p;
  }

  /// The token at which the weights, from the first on, come to `share` of them all.
  __device__ Rank reach(double share) {
    return reach(share * total(), [&](Rank rank) { return weight(rank); });
  }

  __device__ void write_probabilities(const Row& out, bool is_sound) {
    const float factor = is_sound ? static_cast<float>(1 / total()) : NAN;
    listed_ = -1;
    each([&](Rank rank) { write(out, id_of(rank), weight(rank) * factor); });
  }

 private:
  template <class Visit>
  __device__ void each(Visit visit) const {
    for (int i = 0; i < listed_; ++i) visit(list_[i * blockDim.x]);
    if (listed_ >= 0) return;
    for (std::int64_t first = threadIdx.x * Run::kLength; first < plan_.length;
         first += blockDim.x * Run::kLength) {
      const Run run = read_run(logits_, first, plan_.length);
      std::int32_t entries[Run::kLength] = {};
#pragma unroll
      for (int i = 0; i < Run::kLength; ++i) {
        if (plan_.has_history() && first + i < plan_.length) {
          entries[i] = SamplePlan::entry(history_, first + i);
        }
      }
#pragma unroll
      for (int i = 0; i < Run::kLength; ++i) {
        if (first + i >= plan_.length) break;
        visit(rank_of(plan_.penalized(run.values[i], entries[i]), first + i));
      }
    }
  }

  __device__ float weight(Rank rank) const {
    if (rank < floor_) return 0;
    const float weight = expf((score_of(rank) - score_of(first_)) * plan_.coldness);
    return weight < least_weight_ ? 0 : weight;
  }

  /// It adds in the order that `bisect` does, so that every share of it is reached.
  __device__ double total() const {
    double sum = 0;
    each([&](Rank rank) { sum += weight(rank); });
    return across_row(sum, Plus());
  }

  template <class Measure>
  __device__ Rank reach(double limit, Measure measure) {
    const auto only_best = [&](Rank /*low*/, auto visit) { visit(best_); };
    const auto sifted = [&](Rank low, auto visit) {
      int kept = 0;
      each([&](Rank rank) {
        if (rank < (low & kScoreBits)) return;  // top_k keeps ties
        list_[kept++ * blockDim.x] = rank;
        visit(rank);
      });
      listed_ = kept;
    };
    return bisect(bisect(floor_, first_, limit, only_best, measure), first_, limit, sifted,
                  measure);
  }

  const SamplePlan& plan_;
  Row logits_, history_;
  /// Its entries lie a block apart. Until it is made, `listed_` is -1.
  Rank* list_;
  int listed_ = -1;
  /// Of this thread's tokens, and of all.
  Rank best_ = 0, first_;
  /// The filters have dropped what is below these.
  Rank floor_ = 0;
  float least_weight_ = 0;
};

__global__ void __launch_bounds__(kMostRowThreads, 1)
    sample_kernel(const __grid_constant__ SamplePlan plan, Rank* lists, std::int64_t pitch) {
  for (std::int64_t row = blockIdx.x; row < plan.rows.numel; row += gridDim.x) {
    Tokens tokens(plan, row, lists + blockIdx.x * pitch + threadIdx.x);
    const bool is_sound = std::isfinite(score_of(tokens.first()));
    if (is_sound) tokens.filter();
    if (!plan.has_draws()) {
      tokens.write_probabilities(plan.rows.row(SamplePlan::kOut, row), is_sound);
      continue;
    }
    const bool draws = is_sound && plan.coldness != 0;
    const Rank chosen = draws ? tokens.reach(plan.draw(row)) : tokens.first();
    if (threadIdx.x == 0) plan.choose(row, is_sound ? id_of(chosen) : -1);
  }
}

}  // namespace

Dims sample_workspace(const SamplePlan& plan) {
  constexpr std::int64_t kMostBlocks = 256;
  return {std::min(plan.rows.numel, kMostBlocks),
          round_up(plan.length, threads_for_row(plan.length) * Run::kLength)};
}

cudaError_t launch_sample(const SamplePlan& plan, std::uint64_t* workspace, cudaStream_t stream) {
  const Dims sizes = sample_workspace(plan);
  return launch(sample_kernel, blocks_for(sizes[0]), threads_for_row(plan.length), stream, plan,
                workspace, sizes[1]);
}

}  // namespace plait::detail::gpu
