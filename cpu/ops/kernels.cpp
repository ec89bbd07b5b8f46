#include "cpu/ops/kernels.h"

#include <limits>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/ops/kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

#define PLAIT_ROW(op, name, arity, rule, entry, ...)                                               \
  void map_##op(float* out, const float* first, const float* second, std::int64_t count) {         \
    const auto formula = [](Vector a, [[maybe_unused]] Vector b) HWY_ATTR { return __VA_ARGS__; }; \
    transform(out, count, formula, first, (arity) == 2 ? second : first);                          \
  }
PLAIT_FOR_EACH_ELEMENTWISE_OP(PLAIT_ROW)
#undef PLAIT_ROW

ElementwiseKernel choose(detail::ElementwiseOp op) {
#define PLAIT_ROW(op, ...) map_##op,
  static constexpr ElementwiseKernel kKernels[] = {PLAIT_FOR_EACH_ELEMENTWISE_OP(PLAIT_ROW)};
#undef PLAIT_ROW
  return kKernels[static_cast<std::size_t>(op)];
}

// Sums that run side by side, since each addition waits for the one before.
constexpr std::int64_t kChains = 4;
constexpr std::int64_t kLongestRun = 64 * kChains * kLanes;

/// For up to `kLongestRun` elements.
HWY_INLINE float sum_run(const float* x, std::int64_t count) {
  float total = 0;
  std::int64_t i = 0;
  if (count >= kLanes) {
    Vector chains[kChains];
    for (Vector& chain : chains) chain = constant(0);
    for (; i + kChains * kLanes <= count; i += kChains * kLanes) {
#pragma GCC unroll 4
      for (std::int64_t k = 0; k < kChains; ++k) chains[k] = chains[k] + read(x + i + k * kLanes);
    }
    Vector all = (chains[0] + chains[1]) + (chains[2] + chains[3]);
    for (; i + kLanes <= count; i += kLanes) all = all + read(x + i);
    total = hn::GetLane(hn::SumOfLanes(Lanes(), all));
  }
  for (; i < count; ++i) total += x[i];
  return total;
}

/// Halving a long row keeps its rounding error as small as that of a short one.
float sum(const float* x, std::int64_t count) {
  if (count <= kLongestRun) return sum_run(x, count);
  const std::int64_t half = count / (2 * kChains * kLanes) * kChains * kLanes;
  const float first = sum(x, half);
  return first + sum(x + half, count - half);
}

void add_row_sums(float* totals, const FloatMatrix& matrix) {
  const auto [data, pitch, rows, length] = matrix;
  for (std::int64_t row = 0; row < rows; ++row) {
    const float* const x = data + row * pitch;
    totals[row] += length <= kLongestRun ? sum_run(x, length) : sum(x, length);
  }
}

void add_column_sums(float* __restrict totals, const FloatMatrix& matrix) {
  const auto [data, pitch, rows, length] = matrix;
  std::int64_t row = 0;
  for (; row + 4 <= rows; row += 4) {
    const float* const x = data + row * pitch;
    for (std::int64_t i = 0; i < length; ++i) {
      totals[i] += (x[i] + x[pitch + i]) + (x[2 * pitch + i] + x[3 * pitch + i]);
    }
  }
  for (; row < rows; ++row) {
    for (std::int64_t i = 0; i < length; ++i) totals[i] += data[row * pitch + i];
  }
}

float largest(const float* x, std::int64_t count) {
  constexpr float kLowest = -std::numeric_limits<float>::infinity();
  Vector peak = constant(kLowest);
  auto nan = hn::IsNaN(peak);
  for (std::int64_t i = 0; i < count; i += kLanes) {
    const Vector v = i + kLanes <= count ? read(x + i) : read_last(x + i, count - i, kLowest);
    peak = hn::Max(peak, v);
    nan = hn::Or(nan, hn::IsNaN(v));
  }
  if (!hn::AllFalse(Lanes(), nan)) return std::numeric_limits<float>::quiet_NaN();
  return hn::GetLane(hn::MaxOfLanes(Lanes(), peak));
}

const ReduceKernels* reductions() {
  static constexpr ReduceKernels kKernels = {sum, add_row_sums, add_column_sums, largest};
  return &kKernels;
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

ElementwiseKernel elementwise_kernel(detail::ElementwiseOp op) {
  return PLAIT_DISPATCH(choose)(op);
}

const ReduceKernels& reduce_kernels() { return *PLAIT_DISPATCH(reductions)(); }

}  // namespace plait::cpu
#endif
