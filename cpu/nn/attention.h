#pragma once

// Attention goes a block of keys at a time, with a running softmax: the weights are relative to the
// largest score so far, and what has been summed shrinks when a larger one comes. The heads that
// share their keys go together. Scratch does not depend on the number of keys, so that a cache can
// grow without more memory being needed.

#include <algorithm>
#include <limits>

#include "core/src/nn/plan.h"
#include "cpu/nn/kernels.h"
#include "cpu/ops/floats.h"
#include "cpu/ops/kernels.h"
#include "cpu/ops/regions.h"

namespace plait::cpu {

using detail::AttentionPlan;

// Not minus infinity, which a hidden key's score could not be taken from.
inline constexpr float kNoPeak = std::numeric_limits<float>::lowest();

/// The heads of one entry of the batch that share their keys. Its queries are numbered by position,
/// and within that by head.
class HeadGroup {
 public:
  HeadGroup(const AttentionPlan& plan, std::int64_t index)
      : plan_(plan),
        entry_(index * plan.heads_per_group / plan.heads),
        group_(index - entry_ * (plan.heads / plan.heads_per_group)) {}

  Matrix keys() const { return plan_.key.at(entry_, group_); }
  Matrix values() const { return plan_.value.at(entry_, group_); }
  /// A query's row of the plan's `query`, `bias` or `out`.
  Row row(const detail::Heads& heads, std::int64_t query) const {
    const std::int64_t head = group_ * plan_.heads_per_group + query % plan_.heads_per_group;
    return heads.at(entry_, head).row(query / plan_.heads_per_group);
  }

  /// Calls `visit(first, count)` for blocks of at most `most` that cover the keys in [begin, end)
  /// that are not masked.
  template <class Visit>
  void for_each_block(std::int64_t begin, std::int64_t end, std::int64_t most,
                      const Visit& visit) const {
    const Row mask = plan_.key_mask.row(entry_);
    for (std::int64_t first = std::max<std::int64_t>(begin, 0); first < end;) {
      std::int64_t count = std::min(most, end - first);
      for (std::int64_t i = 0; mask.data != nullptr && i < count; ++i) {
        if (*mask.from(first + i).data == std::byte{0}) count = i;
      }
      if (count > 0) visit(first, count);
      first += std::max<std::int64_t>(count, 1);
    }
  }

 private:
  const AttentionPlan& plan_;
  std::int64_t entry_, group_;
};

inline Matrix float_matrix(float* data, std::int64_t pitch) {
  return {float_row(data), pitch * std::int64_t{sizeof(float)}};
}

/// Some keys or values with rows of `padded` elements: where they lie if the kernel `takes` them,
/// and else as floats in `buffer`.
inline Matrix readable(bool (*takes)(const Row&), const Matrix& block, std::int64_t rows,
                       std::int64_t length, std::int64_t padded, float* buffer) {
  if (takes(block.first) && length == padded) return block;
  if (length < padded) std::fill_n(buffer, rows * padded, 0.F);
  copy_matrix(float_matrix(buffer, padded), block, rows, length);
  return float_matrix(buffer, padded);
}

inline void cap_scores(const AttentionPlan& plan, float* scores, std::int64_t count) {
  if (plan.softcap == 0) return;
  std::byte* const operands[] = {float_row(scores).data, float_row(scores).data};
  elementwise_kernel(detail::ElementwiseOp::Tanh, kFloat32)(operands, count);
  row_kernels().scale(scores, scores, count, plan.softcap);
}

/// In multiply-adds. Counting a short cache as a longer one keeps the number of threads, and so the
/// memory, the same at each step.
inline double work_of(const AttentionPlan& plan) {
  return static_cast<double>(plan.batch * plan.heads * plan.queries) *
         static_cast<double>(std::max<std::int64_t>(plan.keys, 96)) *
         static_cast<double>(plan.key_size + plan.value_size);
}

/// For a few queries in each group, which wait on memory: keys and values are read where they lie.
void attend_by_rows(const AttentionPlan& plan, const Context& context);

}  // namespace plait::cpu
