// Attention for a few queries. Those of one position and group are the rows of both products. Their
// keys are cut into segments, which threads share, and which are then merged in a fixed order.

#include "cpu/nn/attention.h"
#include "cpu/nn/kernels.h"
#include "cpu/ops/kernels.h"
#include "cpu/runtime/workers.h"

namespace plait::cpu {
namespace {

// The next block of keys or values is fetched beside it in the first-level cache.
constexpr std::int64_t kBlockKeys = 128;
constexpr std::int64_t kSegmentKeys = 2 * kBlockKeys;
// No more are made once there are this many tasks.
constexpr std::int64_t kEnoughSegments = 64;
constexpr std::int64_t kMostSegments = 16;

class QueryRows {
 public:
  explicit QueryRows(const AttentionPlan& plan)
      : plan_(plan),
        heads_(plan.heads_per_group),
        columns_(round_up(plan.value_size, kPanelRows)),
        pitch_(columns_ + kPanelRows) {}

  /// Each head has its results, and then its peak and its total.
  std::int64_t state_floats() const { return heads_ * pitch_; }
  std::int64_t own_floats() const {
    return heads_ * (plan_.key_size + kBlockKeys) +
           kBlockKeys * std::max(plan_.key_size, columns_) + kBlockKeys;
  }

  /// Sets `state` from the keys in [begin, end).
  void attend(const HeadGroup& group, std::int64_t position, std::int64_t begin, std::int64_t end,
              float* state, float* floats) const {
    float* const scores = floats;
    float* const queries = scores + heads_ * kBlockKeys;
    float* const buffer = queries + heads_ * plan_.key_size;
    std::fill_n(state, state_floats(), 0.F);
    for (std::int64_t head = 0; head < heads_; ++head) {
      read_floats(queries + head * plan_.key_size, group.row(plan_.query, position * heads_ + head),
                  plan_.key_size);
      state[head * pitch_ + columns_] = kNoPeak;
    }
    rows_.scale(queries, queries, heads_ * plan_.key_size, plan_.scale);
    group.for_each_block(begin, end, kBlockKeys, [&](std::int64_t first, std::int64_t count) {
      // Each product fetches what the next one reads.
      const auto distance = [](const Matrix& from, const Matrix& to) {
        return static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(to.first.data) -
                                         reinterpret_cast<std::uintptr_t>(from.first.data));
      };
      const Matrix keys = readable(is_dense, group.keys().from(first, 0), count, plan_.key_size,
                                   plan_.key_size, buffer);
      const Matrix weights = float_matrix(scores, kBlockKeys);
      products_.multiply_dots(
          {weights.first.data, weights.pitch, heads_, count, plan_.key_size, false},
          float_matrix(queries, plan_.key_size), keys,
          distance(keys, group.values().from(first, 0)));
      for (std::int64_t head = 0; head < heads_; ++head) {
        float* const row = scores + head * kBlockKeys;
        cap_scores(plan_, row, count);
        if (const Row bias = group.row(plan_.bias, position * heads_ + head);
            bias.data != nullptr) {
          combine_floats(detail::ElementwiseOp::Add, row,
                         floats_of(bias.from(first), count, buffer), count);
        }
        float* const own = state + head * pitch_;
        raise_peak(own, float_reductions().largest(row, count));
        rows_.exponentiate(row, row, count, own[columns_]);
        own[columns_ + 1] += float_reductions().sum(row, count);
      }
      const Matrix values = readable(is_dense, group.values().from(first, 0), count,
                                     plan_.value_size, columns_, buffer);
      const Matrix results = float_matrix(state, pitch_);
      products_.multiply_tiles(
          {results.first.data, results.pitch, heads_, columns_, count, true}, weights,
          {values.first.data, values.first.dtype, values.pitch, kPanelRows * values.first.step,
           true, distance(values, group.keys().from(first, 0)) + count * keys.pitch});
    });
  }

  /// Merges `count` states into the first, and writes the results.
  void finish(const HeadGroup& group, std::int64_t position, float* states,
              std::int64_t count) const {
    for (std::int64_t head = 0; head < heads_; ++head) {
      float* const own = states + head * pitch_;
      for (std::int64_t i = 1; i < count; ++i) {
        float* const other = own + i * state_floats();
        raise_peak(own, other[columns_]);
        raise_peak(other, own[columns_]);
        combine_floats(detail::ElementwiseOp::Add, own, other, columns_);
        own[columns_ + 1] += other[columns_ + 1];
      }
      if (own[columns_ + 1] != 0) rows_.scale(own, own, columns_, 1 / own[columns_ + 1]);
      write_floats(group.row(plan_.out, position * heads_ + head), own, plan_.value_size);
    }
  }

 private:
  void raise_peak(float* own, float score) const {
    float shrink = own[columns_];
    if (!(score > shrink)) return;
    rows_.exponentiate(&shrink, &shrink, 1, score);
    rows_.scale(own, own, columns_, shrink);
    own[columns_] = score;
    own[columns_ + 1] *= shrink;
  }

  const RowKernels& rows_ = row_kernels();
  const ProductKernels& products_ = product_kernels();
  const AttentionPlan& plan_;
  std::int64_t heads_, columns_, pitch_;
};

}  // namespace

void attend_by_rows(const AttentionPlan& plan, const Context& context) {
  const QueryRows rows(plan);
  const std::int64_t positions = plan.batch * plan.heads / plan.heads_per_group * plan.queries;
  const std::int64_t most = std::clamp<std::int64_t>(kEnoughSegments / positions, 1, kMostSegments);
  const std::int64_t segments =
      std::min(most, std::max<std::int64_t>(ceil_div(plan.window, kSegmentKeys), 1));
  const std::int64_t state_floats = rows.state_floats();
  const Workers workers(context, work_of(plan), positions * most, state_floats + rows.own_floats(),
                        most > 1 ? positions * most * state_floats : 0);
  workers.for_each(positions * segments, 1, [&](float* own, std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      const HeadGroup group(plan, i / segments / plan.queries);
      const std::int64_t position = i / segments % plan.queries;
      const std::int64_t first = std::max<std::int64_t>(plan.keys_passed_by(position), 0);
      const std::int64_t count = plan.keys_seen_by(position) - first;
      const std::int64_t length = ceil_div(count, segments);
      const auto key_of = [&](std::int64_t segment) {
        return first + std::min(segment * length, count);
      };
      float* const state = segments > 1 ? workers.shared() + i * state_floats : own;
      rows.attend(group, position, key_of(i % segments), key_of(i % segments + 1), state,
                  own + state_floats);
      if (segments == 1) rows.finish(group, position, state, 1);
    }
  });
  const detail::DefaultFloatEnvironment environment;
  for (std::int64_t i = 0; i < positions && segments > 1; ++i) {
    rows.finish(HeadGroup(plan, i / plan.queries), i % plan.queries,
                workers.shared() + i * segments * state_floats, segments);
  }
}

}  // namespace plait::cpu
