#include "cpu/ops/kernels.h"

#include <limits>
#include <numeric>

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

/// With all but the last `count` lanes 0. A row ends with a vector that overlaps the one before.
HWY_INLINE Vector only_last(std::int64_t count, Vector v) {
  return hn::IfThenZeroElse(hn::FirstN(Lanes(), kLanes - count), v);
}

/// For up to `kLongestRun` elements.
HWY_INLINE float sum_run(const float* x, std::int64_t count) {
  if (count < kLanes) return std::accumulate(x, x + count, 0.F);
  Vector total = constant(0);
  std::int64_t i = 0;
  if (count >= kChains * kLanes) {
    Vector chains[kChains] = {total, total, total, total};
    for (; i + kChains * kLanes <= count; i += kChains * kLanes) {
#pragma GCC unroll 4
      for (std::int64_t k = 0; k < kChains; ++k) chains[k] = chains[k] + read(x + i + k * kLanes);
    }
    total = (chains[0] + chains[1]) + (chains[2] + chains[3]);
  }
  for (; i + kLanes <= count; i += kLanes) total = total + read(x + i);
  if (i < count) total = total + only_last(count - i, read(x + count - kLanes));
  return hn::GetLane(hn::SumOfLanes(Lanes(), total));
}

/// Halving a long row keeps its rounding error as small as that of a short one.
float sum(const float* x, std::int64_t count) {
  if (count <= kLongestRun) return sum_run(x, count);
  const std::int64_t half = count / (2 * kChains * kLanes) * kChains * kLanes;
  const float first = sum(x, half);
  return first + sum(x + half, count - half);
}

/// Knowing the length, the compiler sums a vector of rows at a time.
template <std::int64_t kLength>
void add_packed_row_sums(float* __restrict totals, const float* x, std::int64_t rows) {
  for (std::int64_t row = 0; row < rows; ++row) {
    float total = x[row * kLength];
    for (std::int64_t i = 1; i < kLength; ++i) total += x[row * kLength + i];
    totals[row] += total;
  }
}

void add_row_sums(float* totals, const FloatMatrix& matrix) {
  const auto [data, pitch, rows, length] = matrix;
  if (pitch == 2 && length == 2) return add_packed_row_sums<2>(totals, data, rows);
  if (pitch == 3 && length == 3) return add_packed_row_sums<3>(totals, data, rows);
  if (pitch == 4 && length == 4) return add_packed_row_sums<4>(totals, data, rows);
  for (std::int64_t row = 0; row < rows; ++row) {
    const float* const x = data + row * pitch;
    totals[row] += length <= kLongestRun ? sum_run(x, length) : sum(x, length);
  }
}

void add_column_sums(float* totals, const FloatMatrix& matrix) {
  const auto [data, pitch, rows, length] = matrix;
  const std::int64_t whole = length / kLanes * kLanes;
  const auto add = [&, length = length](const auto& terms) HWY_ATTR {
    for (std::int64_t i = 0; i < whole; i += kLanes) write(totals + i, read(totals + i) + terms(i));
    if (whole == length) return;
    const std::int64_t last = length - kLanes;
    write(totals + last, read(totals + last) + only_last(length - whole, terms(last)));
  };
  if (whole == 0) {
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t i = 0; i < length; ++i) totals[i] += data[row * pitch + i];
    }
    return;
  }
  // A core draws more from memory along several long runs than along one, so a row of each quarter
  // is read at once.
  const std::int64_t band = rows / 4;
  const std::int64_t apart = band * pitch;
  for (std::int64_t row = 0; row < band; ++row) {
    add([x = data + row * pitch, apart](std::int64_t i) HWY_ATTR {
      return (read(x + i) + read(x + apart + i)) +
             (read(x + 2 * apart + i) + read(x + 3 * apart + i));
    });
  }
  for (std::int64_t row = 4 * band; row < rows; ++row) {
    add([x = data + row * pitch](std::int64_t i) HWY_ATTR { return read(x + i); });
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
