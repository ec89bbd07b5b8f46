#include "cpu/nn/kernels.h"

#include <algorithm>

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

Moments moments(const float* x, std::int64_t count, float shift) {
  constexpr std::int64_t kRun = 128 * kLanes;  // bounds the rounding error of a float32 sum
  Moments total;
  for (std::int64_t i = 0; i < count;) {
    Vector sum = constant(0);
    Vector squares = sum;
    const auto add = [&](Vector first, Vector second) HWY_ATTR {
      first = first - constant(shift);
      second = second - constant(shift);
      sum = sum + (first + second);
      squares = squares + mul_add(first, first, second * second);
    };
    const std::int64_t end = std::min(i + kRun, count);
    for (; i + 2 * kLanes <= end; i += 2 * kLanes) add(read(x + i), read(x + i + kLanes));
    for (; i < end; i += kLanes)
      add(read_last(x + i, std::min(end - i, kLanes), shift), constant(shift));
    total.sum += hn::GetLane(hn::SumOfLanes(Lanes(), sum));
    total.squares += hn::GetLane(hn::SumOfLanes(Lanes(), squares));
  }
  return total;
}

void standardize(float* out, const float* x, std::int64_t count, float shift, double rest,
                 double factor) {
  const auto one =
      [shift, low = static_cast<float>(rest), times = static_cast<float>(factor)](Vector v)
          HWY_ATTR { return (v - constant(shift) - constant(low)) * constant(times); };
  transform(out, count, one, x);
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

void add_visible(float* results, const float* weights, const float* values, std::int64_t columns,
                 std::int64_t first, std::int64_t last) {
  for (std::int64_t row = first - first % kLanes; row < last; row += kLanes) {
    const Vector rows = hn::Iota(Lanes(), static_cast<float>(row));
    const auto visible = hn::And(constant(static_cast<float>(first)) <= rows,
                                 rows < constant(static_cast<float>(last)));
    const Vector weight = read(weights + row);
    for (std::int64_t column = 0; column < columns; ++column) {
      float* const result = results + column * kPanelRows + row;
      write(result,
            mul_add(weight, hn::IfThenElseZero(visible, constant(values[column])), read(result)));
    }
  }
}

const RowKernels* rows() {
  static constexpr RowKernels kKernels = {scale,       exponentiate, moments,
                                          standardize, weigh_panel,  add_visible};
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
