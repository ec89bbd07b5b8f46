#include <algorithm>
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
    const auto count = static_cast<double>(plan_.length);
    switch (plan_.op) {
      case Normalization::LayerNorm: {
        const double mean = mean_of(x);
        return standardize(out, x, mean, std::sqrt(squares_of(x, mean) / count + plan_.eps));
      }
      case Normalization::RmsNorm:
        return standardize(out, x, 0, std::sqrt(squares_of(x, 0) / count + plan_.eps));
      case Normalization::L2Normalize:
        return standardize(out, x, 0, std::max(std::sqrt(squares_of(x, 0)), plan_.eps));
      case Normalization::Softmax:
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

  /// Measured from the first value, so that equal values give it exactly.
  double mean_of(const Row& x) const {
    float buffer = 0;
    const double origin = *floats_of(x, 1, &buffer);
    const double distance = total_of(x, [&](const float* values, std::int64_t count) {
      return kernels_.sum_distances(values, count, origin);
    });
    return origin + distance / static_cast<double>(plan_.length);
  }

  double squares_of(const Row& x, double mean) const {
    return total_of(x, [&](const float* values, std::int64_t count) {
      return kernels_.sum_squares(values, count, mean);
    });
  }

  void standardize(const Row& out, const Row& x, double mean, double norm) const {
    for_each_piece([&](std::int64_t first, std::int64_t count) {
      float* const result = place_for(out.from(first), floats_);
      kernels_.standardize(result, floats_of(x.from(first), count, floats_), count, mean, 1 / norm);
      const auto apply = [&](ElementwiseOp op, const Row& row) {
        if (row.data == nullptr) return;
        const float* values = floats_of(row.from(first), count, floats_ + piece_);
        elementwise_kernel(op)(result, result, values, count);
      };
      apply(ElementwiseOp::Mul, weight_);
      apply(ElementwiseOp::Add, bias_);
      write_floats(out.from(first), result, count);
    });
  }

  void softmax(const Row& out, const Row& x) const {
    const ReduceKernels& reduce = reduce_kernels();
    // A NaN is passed over here, and then spoils the total.
    float peak = -std::numeric_limits<float>::infinity();
    for_each_piece([&](std::int64_t first, std::int64_t count) {
      peak = std::max(peak, reduce.largest(floats_of(x.from(first), count, floats_), count));
    });
    float* const kept = is_whole() ? place_for(out, floats_) : floats_;
    const double total = total_of(x, [&](const float* values, std::int64_t count) {
      kernels_.exponentiate(kept, values, count, peak);
      return reduce.sum(kept, count);
    });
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
