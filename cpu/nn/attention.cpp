// Attention for many queries. They are the panels of both products, so that each has a lane of its
// own, and neither keys nor values need packing.

#include "cpu/nn/attention.h"

#include "core/src/backend/backend.h"
#include "cpu/nn/kernels.h"
#include "cpu/ops/kernels.h"
#include "cpu/runtime/workers.h"

namespace plait::cpu {
namespace {

// A block's scores for a panel of queries, with its keys or values, fit the first-level cache.
constexpr std::int64_t kBlockKeys = 16 * kTileRows;
// So many panels share the conversion of a block.
constexpr std::int64_t kMostPanels = 8;
// From one more in a group on, a panel is faster even though much of it is padding.
constexpr std::int64_t kFewQueries = 8;

/// Up to `kMostPanels` of one group's queries.
class QueryPanels {
 public:
  static std::int64_t floats_for(const AttentionPlan& plan) {
    return (kMostPanels * kPanelRows + kBlockKeys) * (plan.key_size + plan.value_size) +
           kPanelRows * (2 * kBlockKeys + std::max({kBlockKeys, plan.key_size, plan.value_size}));
  }

  QueryPanels(const AttentionPlan& plan, const HeadGroup& group, std::int64_t first,
              std::int64_t last, float* floats)
      : plan_(plan),
        group_(group),
        first_(first),
        last_(last),
        queries_(floats),
        results_(queries_ + kMostPanels * kPanelRows * plan.key_size),
        scores_(results_ + kMostPanels * kPanelRows * plan.value_size),
        bias_(scores_ + kPanelRows * kBlockKeys),
        keys_(bias_ + kPanelRows * kBlockKeys),
        values_(keys_ + kBlockKeys * plan.key_size),
        staged_(values_ + kBlockKeys * plan.value_size) {}

  void run() {
    const std::int64_t lanes = round_up(last_ - first_, kPanelRows);
    for (std::int64_t lane = 0; lane < lanes; lane += kPanelRows) {
      pack(queries_ + lane * plan_.key_size, plan_.query, lane, 0, plan_.key_size);
    }
    rows_.scale(queries_, queries_, lanes * plan_.key_size, plan_.scale);
    std::fill_n(results_, lanes * plan_.value_size, 0.F);
    std::fill_n(peaks_, lanes, kNoPeak);
    std::fill_n(totals_, lanes, 0.F);
    group_.for_each_block(
        passed_by(0), seen_by(lanes), kBlockKeys, [&](std::int64_t first, std::int64_t count) {
          const Matrix keys = readable(is_floats, group_.keys().from(first, 0), count,
                                       plan_.key_size, plan_.key_size, keys_);
          const Matrix values = readable(is_floats, group_.values().from(first, 0), count,
                                         plan_.value_size, plan_.value_size, values_);
          for (std::int64_t lane = 0; lane < lanes; lane += kPanelRows) {
            const std::int64_t begin = std::max(first, passed_by(lane));
            const std::int64_t end = std::min(first + count, seen_by(lane + kPanelRows - 1));
            if (begin >= end) continue;
            attend(lane, begin, end - begin, keys.from(begin - first, 0),
                   values.from(begin - first, 0));
          }
        });
    for (std::int64_t lane = 0; lane < last_ - first_; ++lane) write_result(lane);
  }

 private:
  std::int64_t position_of(std::int64_t lane) const {
    return std::min(first_ + lane, last_ - 1) / plan_.heads_per_group;
  }
  std::int64_t seen_by(std::int64_t lane) const { return plan_.keys_seen_by(position_of(lane)); }
  std::int64_t passed_by(std::int64_t lane) const {
    return plan_.keys_passed_by(position_of(lane));
  }

  /// The panel from `lane` on, of `count` columns of the queries' rows of `heads`.
  void pack(float* panel, const detail::Heads& heads, std::int64_t lane, std::int64_t column,
            std::int64_t count) const {
    const std::int64_t rows = std::min(kPanelRows, last_ - first_ - lane);
    for (std::int64_t i = 0; i < rows; ++i) {
      read_floats(staged_ + i * count, group_.row(heads, first_ + lane + i).from(column), count);
    }
    std::fill(staged_ + rows * count, staged_ + kPanelRows * count, 0.F);
    products_.pack_panels(float_row(panel).data, float_matrix(staged_, count), kPanelRows, count);
  }

  static Sums panel_sums(float* panel, std::int64_t rows, std::int64_t depth, bool adds) {
    return {float_row(panel).data, kPanelRows * sizeof(float), rows, kPanelRows, depth, adds};
  }

  /// The panel from `lane` on, and `count` keys from `first` on.
  void attend(std::int64_t lane, std::int64_t first, std::int64_t count, const Matrix& keys,
              const Matrix& values) {
    products_.multiply_tiles(panel_sums(scores_, count, plan_.key_size, false), keys,
                             dense_panels(queries_ + lane * plan_.key_size, kFloat32, 0));
    cap_scores(plan_, scores_, count * kPanelRows);
    if (plan_.bias.first.first.data != nullptr) {
      pack(bias_, plan_.bias, lane, first, count);
      combine_floats(detail::ElementwiseOp::Add, scores_, bias_, count * kPanelRows);
    }
    // Every query sees the keys between these two. Each of the others is seen by adjacent ones.
    const std::int64_t begin = std::clamp(passed_by(lane + kPanelRows - 1) - first, {}, count);
    const std::int64_t end = std::clamp(seen_by(lane) - first, begin, count);
    const auto for_each_partly_seen = [&](const auto& visit) {
      for (std::int64_t key = begin > 0 ? 0 : end; key < count;
           key = key + 1 == begin ? end : key + 1) {
        const auto lane_of = [&](std::int64_t position) {
          return std::clamp(position * plan_.heads_per_group - first_ - lane, {}, kPanelRows);
        };
        const std::int64_t earliest = first + key + 1 - plan_.keys_seen_by(0);
        visit(key, scores_ + key * kPanelRows, lane_of(earliest), lane_of(earliest + plan_.window));
      }
    };
    for_each_partly_seen([](std::int64_t, float* scores, std::int64_t from, std::int64_t to) {
      constexpr float kHidden = -std::numeric_limits<float>::infinity();
      std::fill(scores, scores + from, kHidden);
      std::fill(scores + to, scores + kPanelRows, kHidden);
    });
    float* const results = results_ + lane * plan_.value_size;
    rows_.weigh_panel(scores_, count, peaks_ + lane, totals_ + lane, results, plan_.value_size);
    products_.multiply_tiles(panel_sums(results, plan_.value_size, end - begin, true),
                             values.from(begin, 0).transposed(),
                             dense_panels(scores_ + begin * kPanelRows, kFloat32, 0));
    for_each_partly_seen([&](std::int64_t key, float* weights, std::int64_t from, std::int64_t to) {
      rows_.add_visible(results, weights, reinterpret_cast<const float*>(values.row(key).data),
                        plan_.value_size, from, to);
    });
  }

  void write_result(std::int64_t lane) const {
    const float* const sums =
        results_ + (lane - lane % kPanelRows) * plan_.value_size + lane % kPanelRows;
    const float factor = totals_[lane] != 0 ? 1 / totals_[lane] : 1;
    const Row out = group_.row(plan_.out, first_ + lane);
    float* const result = place_for(out, staged_);
    for (std::int64_t i = 0; i < plan_.value_size; ++i) result[i] = sums[i * kPanelRows] * factor;
    write_floats(out, result, plan_.value_size);
  }

  const RowKernels& rows_ = row_kernels();
  const ProductKernels& products_ = product_kernels();
  const AttentionPlan& plan_;
  const HeadGroup& group_;
  std::int64_t first_, last_;
  float *queries_, *results_, *scores_, *bias_;  // panels
  float *keys_, *values_, *staged_;              // rows
  float peaks_[kMostPanels * kPanelRows];
  float totals_[kMostPanels * kPanelRows];
};

void attend_by_panels(const AttentionPlan& plan, const Context& context) {
  const std::int64_t groups = plan.batch * plan.heads / plan.heads_per_group;
  const std::int64_t queries = plan.queries * plan.heads_per_group;
  // Smaller parts if that is what it takes to keep many threads busy.
  const std::int64_t part =
      std::clamp<std::int64_t>(groups * queries / kPanelRows / 16, 1, kMostPanels) * kPanelRows;
  const std::int64_t parts = ceil_div(queries, part);
  const Workers workers(context, work_of(plan), groups * parts, QueryPanels::floats_for(plan));
  workers.for_each(groups * parts, 1, [&](float* floats, std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      const std::int64_t first = (parts - 1 - i % parts) * part;  // those that see most come first
      QueryPanels(plan, HeadGroup(plan, i / parts), first, std::min(first + part, queries), floats)
          .run();
    }
  });
}

}  // namespace
}  // namespace plait::cpu

template <>
void plait::detail::CpuBackend::run(const AttentionPlan& plan, const Launch& launch) {
  const bool has_few =
      plan.queries == 1 ||
      (plan.queries <= 3 && plan.queries * plan.heads_per_group <= cpu::kFewQueries);
  (has_few ? cpu::attend_by_rows : cpu::attend_by_panels)(plan, launch.context);
}
