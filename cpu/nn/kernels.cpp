#include "cpu/nn/kernels.h"

#include <algorithm>
#include <numeric>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/nn/kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

static_assert(kPanelRows % kLanes == 0, "a panel's rows must be whole vectors");

void scale(float* out, const float* x, std::int64_t count, float factor) {
  const auto one = [factor](Vector v) HWY_ATTR { return v * constant(factor); };
  transform(out, count, one, x);
}

/// `Σ term(x)`, in as many sums side by side as let the compiler keep the adders busy.
template <class Term>
HWY_INLINE double sum_of(const float* x, std::int64_t count, const Term& term) {
  constexpr std::int64_t kSums = 16;
  double sums[kSums] = {};
  std::int64_t i = 0;
  for (; i + kSums <= count; i += kSums) {
#pragma GCC unroll 1
    for (std::int64_t k = 0; k < kSums; ++k) sums[k] += term(x[i + k]);
  }
  for (std::int64_t k = 0; i + k < count; ++k) sums[k] += term(x[i + k]);
  return std::reduce(sums, sums + kSums);
}

double sum_distances(const float* x, std::int64_t count, double shift) {
  return sum_of(x, count, [shift](double v) HWY_ATTR { return v - shift; });
}

double sum_squares(const float* x, std::int64_t count, double shift) {
  return sum_of(x, count, [shift](double v) HWY_ATTR { return (v - shift) * (v - shift); });
}

void standardize(float* out, const float* x, std::int64_t count, double shift, double factor) {
  for (std::int64_t i = 0; i < count; ++i) out[i] = static_cast<float>((x[i] - shift) * factor);
}

void exponentiate(float* out, const float* x, std::int64_t count, float shift) {
  const auto one = [shift](Vector v) HWY_ATTR { return exponential(hn::Sub(v, constant(shift))); };
  transform(out, count, one, x);
}

void weigh_panel(float* scores, std::int64_t keys, float* peak, float* total, float* results,
                 std::int64_t columns) {
#pragma GCC unroll 1
  for (std::int64_t row = 0; row < kPanelRows; row += kLanes) {
    const Vector old_peak = read(peak + row);
    Vector new_peak = old_peak;
    for (std::int64_t key = 0; key < keys; ++key) {
      new_peak = hn::Max(new_peak, read(scores + key * kPanelRows + row));
    }
    Vector added = constant(0);
    for (std::int64_t key = 0; key < keys; ++key) {
      float* score = scores + key * kPanelRows + row;
      const Vector weight = exponential(hn::Sub(read(score), new_peak));
      write(score, weight);
      added = hn::Add(added, weight);
    }
    const Vector shrink = exponential(hn::Sub(old_peak, new_peak));
    write(peak + row, new_peak);
    write(total + row, hn::MulAdd(read(total + row), shrink, added));
    for (std::int64_t column = 0; column < columns; ++column) {
      float* result = results + column * kPanelRows + row;
      write(result, hn::Mul(read(result), shrink));
    }
  }
}

void multiply_visible(float* out, const float* panel, std::int64_t depth, const Factors& factors,
                      std::int64_t columns, std::int64_t hidden) {
  for (std::int64_t row = 0; row < kPanelRows; row += kLanes) {
    const Vector rows = hn::Iota(Lanes(), static_cast<float>(row));
    for (std::int64_t k = 0; k < std::min(depth, row + kLanes - 1 - hidden); ++k) {
      const auto visible = constant(static_cast<float>(hidden + k)) < rows;
      const Vector weight = read(panel + k * kPanelRows + row);
      const float* const values = factors.data + k * factors.depth_stride;
      const std::int64_t stride = factors.column_stride;
      for (std::int64_t column = 0; column < columns; ++column) {
        float* const result = out + column * kPanelRows + row;
        const Vector factor = hn::IfThenElseZero(visible, constant(values[column * stride]));
        write(result, mul_add(weight, factor, read(result)));
      }
    }
  }
}

const RowKernels* rows() {
  static constexpr RowKernels kKernels = {scale,       exponentiate, sum_distances,   sum_squares,
                                          standardize, weigh_panel,  multiply_visible};
  return &kKernels;
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

const RowKernels& row_kernels() { return *PLAIT_DISPATCH(rows)(); }

}  // namespace plait::cpu
#endif
