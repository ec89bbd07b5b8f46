#include <algorithm>
#include <cfloat>
#include <cmath>
#include <limits>

#include "core/src/backend/backend.h"
#include "core/src/nn/plan.h"
#include "cpu/nn/kernels.h"
#include "cpu/ops/floats.h"
#include "cpu/ops/kernels.h"
#include "cpu/runtime/workers.h"

namespace plait::cpu {
namespace {

using detail::ElementwiseOp;
using detail::Normalization;
using detail::NormalizePlan;

// A row up to this long, which covers the largest vocabularies, is converted once. A longer one is
// read again, in pieces, by each pass.
constexpr std::int64_t kLongestPiece = 256 << 10;
// Between these, no square has overflowed in float32, and those that vanished do not matter.
constexpr double kLeastNarrowSquares = 1e-20;
constexpr double kMostNarrowSquares = 1e30;

// As the kernels, but in float64, where no square of a float32 does either.

Moments wide_moments(const float* x, std::int64_t count, float shift) {
  Moments total;
  for (std::int64_t i = 0; i < count; ++i) {
    const double distance = double{x[i]} - shift;
    total = {total.sum + distance, total.squares + distance * distance};
  }
  return total;
}

void wide_standardize(float* out, const float* x, std::int64_t count, float shift, double rest,
                      double factor) {
  for (std::int64_t i = 0; i < count; ++i) {
    out[i] = static_cast<float>((double{x[i]} - shift - rest) * factor);
  }
}

/// One thread's part of the work.
class Normalizer {
 public:
  static std::int64_t floats_for(const NormalizePlan& plan) {
    return 3 * std::min(plan.length, kLongestPiece);
  }

  Normalizer(const NormalizePlan& plan, float* floats)
      : plan_(plan),
        piece_(std::min(plan.length, kLongestPiece)),
        floats_(floats),
        weight_(held(plan.weight, floats + piece_)),
        bias_(held(plan.bias, floats + 2 * piece_)) {}

  void run(const Row& out, const Row& row) const {
    const Row x = held(row, floats_);
    switch (plan_.op) {
      case Normalization::LayerNorm:
      case Normalization::RmsNorm: {
        const Spread spread = spread_of(x, plan_.op == Normalization::LayerNorm);
        const double variance = spread.squares / static_cast<double>(plan_.length);
        return standardize(out, x, spread, std::sqrt(variance + plan_.eps));
      }
      case Normalization::L2Normalize: {
        const Spread spread = spread_of(x, false);
        return standardize(out, x, spread, std::max(std::sqrt(spread.squares), plan_.eps));
      }
      case Normalization::Softmax:
      case Normalization::LogSoftmax:
        return softmax(out, x);
    }
  }

 private:
  bool is_whole() const { return piece_ == plan_.length; }

  /// The row as floats, if it fits the buffer.
  Row held(const Row& row, float* buffer) const {
    if (row.data == nullptr || is_floats(row) || !is_whole()) return row;
    read_floats(buffer, row, piece_);
    return float_row(buffer);
  }

  /// Calls `visit(first, count)`.
  template <class Visit>
  void for_each_piece(const Visit& visit) const {
    for (std::int64_t first = 0; first < plan_.length; first += piece_) {
      visit(first, std::min(piece_, plan_.length - first));
    }
  }

  /// The sum of `term(values, count)` over the pieces.
  template <class Term>
  double total_of(const Row& x, const Term& term) const {
    double total = 0;
    for_each_piece([&](std::int64_t first, std::int64_t count) {
      total += term(floats_of(x.from(first), count, floats_), count);
    });
    return total;
  }

  struct Spread {
    float guess;
    double correction;  // the two add up to the mean
    double squares;     // of the distances from that
    bool is_wide;       // whether float32 cannot be trusted with them
  };

  /// Round the mean if it is `centred`, and else round 0. The distances are taken from a guess at
  /// the mean, and their sum corrects that: equal values give it exactly.
  Spread spread_of(const Row& x, bool centred) const {
    const auto count = static_cast<double>(plan_.length);
    const auto measure = [&](float guess, auto moments, bool is_wide) {
      Moments all;
      for_each_piece([&](std::int64_t first, std::int64_t length) {
        const Moments part = moments(floats_of(x.from(first), length, floats_), length, guess);
        all = {all.sum + part.sum, all.squares + part.squares};
      });
      const double correction = centred ? all.sum / count : 0;
      const double squares = centred ? all.squares - correction * all.sum : all.squares;
      const bool all_equal = all.squares == 0 && double{guess} * guess > kLeastNarrowSquares;
      const bool holds = all_equal || (squares > std::max(kLeastNarrowSquares, all.squares / 2) &&
                                       squares < kMostNarrowSquares);
      return Spread{guess, correction, squares, is_wide || !holds};
    };
    const double guess = centred ? total_of(x, float_reductions().sum) / count : 0;
    const Spread narrow = measure(static_cast<float>(guess), kernels_.moments, false);
    if (!narrow.is_wide) return narrow;
    float buffer = 0;
    return measure(centred ? *floats_of(x, 1, &buffer) : 0, wide_moments, true);
  }

  void standardize(const Row& out, const Row& x, const Spread& spread, double norm) const {
    const auto kernel = spread.is_wide || norm < FLT_MIN ? wide_standardize : kernels_.standardize;
    for_each_piece([&](std::int64_t first, std::int64_t count) {
      float* const result = place_for(out.from(first), floats_);
      kernel(result, floats_of(x.from(first), count, floats_), count, spread.guess,
             spread.correction, 1 / norm);
      const auto apply = [&](ElementwiseOp op, const Row& row) {
        if (row.data == nullptr) return;
        const float* values = floats_of(row.from(first), count, floats_ + piece_);
        combine_floats(op, result, values, count);
      };
      apply(ElementwiseOp::Mul, weight_);
      apply(ElementwiseOp::Add, bias_);
      write_floats(out.from(first), result, count);
    });
  }

  void softmax(const Row& out, const Row& x) const {
    const FloatReductions& reduce = float_reductions();
    // `std::max` passes over a NaN, which then spoils the total.
    float peak = -std::numeric_limits<float>::infinity();
    for_each_piece([&](std::int64_t first, std::int64_t count) {
      peak = std::max(peak, reduce.largest(floats_of(x.from(first), count, floats_), count));
    });
    const bool is_log = plan_.op == Normalization::LogSoftmax;
    float* const kept = is_log ? floats_ + piece_ : is_whole() ? place_for(out, floats_) : floats_;
    const double total = total_of(x, [&](const float* values, std::int64_t count) {
      kernels_.exponentiate(kept, values, count, peak);
      return reduce.sum(kept, count);
    });
    if (is_log) return standardize(out, x, {peak, std::log(total), 0, false}, 1);
    for_each_piece([&](std::int64_t first, std::int64_t count) {
      float* const result = place_for(out.from(first), floats_);
      if (!is_whole()) {
        kernels_.exponentiate(result, floats_of(x.from(first), count, floats_), count, peak);
      }
      kernels_.scale(result, result, count, static_cast<float>(1 / total));
      write_floats(out.from(first), result, count);
    });
  }

  const NormalizePlan& plan_;
  const RowKernels& kernels_ = row_kernels();
  std::int64_t piece_;
  float* floats_;
  Row weight_;
  Row bias_;
};

}  // namespace
}  // namespace plait::cpu

template <>
void plait::detail::CpuBackend::run(const NormalizePlan& plan, const Launch& launch) {
  cpu::for_each_row(launch.context, plan.rows.numel, plan.length, cpu::Normalizer::floats_for(plan),
                    [&](float* floats, std::int64_t begin, std::int64_t end) {
                      const cpu::Normalizer normalizer(plan, floats);
                      for (std::int64_t i = begin; i < end; ++i) {
                        normalizer.run(plan.rows.row(0, i), plan.rows.row(1, i));
                      }
                    });
}
