#pragma once

// What both attention kernels know of a plan: which queries share keys, and what the options mean.

#include "core/src/nn/plan.h"
#include "cuda/device/floats.cuh"

namespace plait::detail::gpu {

/// In place of a weight. Its value must not be multiplied even by 0, as it may be NaN.
inline constexpr float kHidden = -1;

struct Query {
  __device__ Row row_of(const Heads& heads) const { return heads.at(entry, head).row(index); }

  /// Whether the causal mask and the window leave it this key.
  __device__ bool sees(const AttentionPlan& plan, std::int64_t key) const {
    return key >= plan.keys_passed_by(index) && key < plan.keys_seen_by(index);
  }

  __device__ float score(const AttentionPlan& plan, std::int64_t key, float product) const {
    float score = plan.scale * product;
    if (plan.softcap != 0) score = plan.softcap * tanhf(score);
    if (plan.bias.first.first.data != nullptr) score += read(row_of(plan.bias), key);
    return score;
  }

  std::int64_t entry, head, index;
};

/// Up to `kSize` queries that one read of a group's keys and values serves. They are taken a
/// position at a time, with all the group's heads, so that they see much the same keys.
template <int kSize>
class Bundle {
 public:
  static std::int64_t count(const AttentionPlan& plan) {
    return plan.batch * (plan.heads / plan.heads_per_group) * per_group(plan);
  }

  /// `number` is below `count`.
  __device__ Bundle(const AttentionPlan& plan, std::int64_t number) : plan_(plan) {
    const std::int64_t groups = plan.heads / plan.heads_per_group;
    entry_ = number / per_group(plan) / groups;
    group_ = number / per_group(plan) % groups;
    first_ = number % per_group(plan) * kSize;
    const std::int64_t left = plan.queries * plan.heads_per_group - first_;
    size = static_cast<int>(left < kSize ? left : kSize);
    const std::int64_t passed = plan.keys_passed_by((*this)[0].index);
    begin = passed > 0 ? passed : 0;
    end = plan.keys_seen_by((*this)[size - 1].index);
  }

  /// From `size` on, the last one again.
  __device__ Query operator[](int i) const {
    const std::int64_t place = first_ + (i < size ? i : size - 1);
    return {entry_, group_ * plan_.heads_per_group + place % plan_.heads_per_group,
            place / plan_.heads_per_group};
  }

  __device__ Matrix keys() const { return plan_.key.at(entry_, group_); }
  __device__ Matrix values() const { return plan_.value.at(entry_, group_); }

  __device__ bool may_read(std::int64_t key) const {
    const Row mask = plan_.key_mask.row(entry_);
    return key < end && (mask.data == nullptr || *mask.from(key).data != std::byte{0});
  }

  int size;
  /// No query sees a key outside these.
  std::int64_t begin, end;

 private:
  __host__ __device__ static std::int64_t per_group(const AttentionPlan& plan) {
    return ceil_div(plan.queries * plan.heads_per_group, kSize);
  }

  const AttentionPlan& plan_;
  std::int64_t entry_, group_, first_;
};

/// The queries of a block in attention.cu.
inline constexpr int kTiledQueries = 32;

}  // namespace plait::detail::gpu
