#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/src/backend/backend.h"
#include "core/src/nn/sample_plan.h"
#include "cpu/nn/kernels.h"
#include "cpu/ops/floats.h"
#include "cpu/ops/kernels.h"
#include "cpu/runtime/workers.h"

namespace plait::cpu {
namespace {

using detail::id_of;
using detail::Rank;
using detail::rank_of;
using detail::SamplePlan;
using detail::score_of;

/// The tokens of one row. A filter takes the weight from those that it drops.
class Tokens {
 public:
  /// A rank, a weight and a score.
  static constexpr std::int64_t kFloatsEach = 4;

  Tokens(const SamplePlan& plan, std::int64_t row, float* floats)
      : plan_(plan),
        row_(row),
        length_(plan.length),
        ranks_(reinterpret_cast<Rank*>(floats)),
        weights_(floats + 2 * length_),
        scores_(read_scores(floats + 3 * length_)) {}

  void run() {
    const float highest = float_reductions().largest(scores_, length_);
    const Rank first = rank_of(highest, std::find(scores_, scores_ + length_, highest) - scores_);
    const bool is_sound = std::isfinite(highest);
    if (plan_.has_draws() && (!is_sound || plan_.coldness == 0)) {
      return plan_.choose(row_, is_sound ? id_of(first) : -1);
    }
    if (is_sound) weigh(first);
    if (plan_.has_draws()) return plan_.choose(row_, id_of(reach(plan_.draw(row_))));
    row_kernels().scale(weights_, weights_, length_, is_sound ? 1 / total() : NAN);
    write_floats(plan_.rows.row(SamplePlan::kOut, row_), weights_, length_);
  }

 private:
  const float* read_scores(float* buffer) const {
    const float* logits = floats_of(plan_.rows.row(SamplePlan::kLogits, row_), length_, buffer);
    if (!plan_.has_history()) return logits;
    const Row history = plan_.rows.row(SamplePlan::kHistory, row_);
    for (std::int64_t id = 0; id < length_; ++id) {
      buffer[id] = plan_.penalized(logits[id], SamplePlan::entry(history, id));
    }
    return buffer;
  }

  /// Lists the ranks of the tokens that weigh at least so much, and gives the list's end.
  Rank* list_from(float least) const {
    Rank* end = ranks_;
    for (std::int64_t id = 0; id < length_; ++id) {
      if (weights_[id] >= least) *end++ = rank_of(scores_[id], id);
    }
    return end;
  }

  float total() const { return float_reductions().sum(weights_, length_); }

  void drop_below(const float* values, float least, std::int64_t begin, std::int64_t end) {
    std::transform(values + begin, values + end, weights_ + begin, weights_ + begin,
                   [=](float value, float weight) { return value < least ? 0 : weight; });
  }

  void drop_below(Rank rank) {
    const float score = score_of(rank);
    drop_below(scores_, score, 0, id_of(rank) + 1);
    drop_below(scores_, std::nextafter(score, INFINITY), id_of(rank) + 1, length_);
  }

  void weigh(Rank first) {
    const std::int64_t k = plan_.top_k;
    std::partial_sort_copy(scores_, scores_ + length_, weights_, weights_ + k, std::greater());
    const float kth = k > 0 ? weights_[k - 1] : 0;
    row_kernels().standardize(weights_, scores_, length_, score_of(first), 0, plan_.coldness);
    row_kernels().exponentiate(weights_, weights_, length_, 0);
    if (plan_.coldness == 0) return drop_below(first);
    if (k > 0) drop_below(scores_, kth, 0, length_);
    if (plan_.top_p < 1) drop_below(reach(plan_.top_p));
    if (plan_.min_p > 0) drop_below(weights_, plan_.min_p, 0, length_);
  }

  /// The token at which the weights, from the first on, come to `share` of them all.
  Rank reach(double share) const {
    const double all = total();
    // Lighter ones than this cannot come to the rest, even all together. The first weighs 1.
    const double slight = (1 - share) * all / static_cast<double>(length_);
    Rank* begin = ranks_;
    Rank* end = list_from(static_cast<float>(std::clamp(slight, double{FLT_MIN}, 1.0)));
    for (double left = share * all; end - begin > 1;) {
      Rank* const middle = begin + (end - begin) / 2;
      std::nth_element(begin, middle, end, std::greater());
      const double ahead = std::accumulate(
          begin, middle, 0.0, [&](double sum, Rank rank) { return sum + weights_[id_of(rank)]; });
      if (ahead >= left) {
        end = middle;
      } else {
        left -= ahead;
        begin = middle;
      }
    }
    return *begin;
  }

  const SamplePlan& plan_;
  std::int64_t row_, length_;
  Rank* ranks_;
  float* weights_;
  const float* scores_;
};

}  // namespace
}  // namespace plait::cpu

template <>
void plait::detail::CpuBackend::run(const SamplePlan& plan, const Launch& launch) {
  cpu::for_each_row(launch.context, plan.rows.numel, plan.length,
                    cpu::Tokens::kFloatsEach * plan.length,
                    [&](float* floats, std::int64_t begin, std::int64_t end) {
                      for (std::int64_t i = begin; i < end; ++i) cpu::Tokens(plan, i, floats).run();
                    });
}
