// From the plans of products to the driver's.

#include "core/src/backend/backend.h"

#include <algorithm>
#include <cstring>
#include <tuple>

#include "core/src/matmul/plan.h"
#include "core/src/ops/math/complex.h"
#include "cpu/matmul/driver.h"
#include "cpu/matmul/windows.h"

namespace plait::cpu {
namespace {

using detail::LinearPlan;
using detail::MatmulPlan;

// Up to this many steps, finding the blocks would cost more than the product.
constexpr std::int64_t kTiny = 256;

/// The longest axis of rows makes one product, and the others the batch.
class LinearProduct : public Product {
 public:
  explicit LinearProduct(const LinearPlan& plan) : plan_(plan), loop_(plan.rows) {
    auto* const last = loop_.axes + loop_.rank;
    std::swap(*std::ranges::max_element(loop_.axes, last, {}, &detail::LoopAxis<4>::size),
              last[-1]);
    rows = loop_.inner().size;
    batch = plan.rows.numel / rows;
    columns = plan.outputs;
    depth = plan.inputs;
    activation = plan.activation;
  }

  Operands at(std::int64_t entry) const override {
    const auto matrix = [&](int i) {
      return Matrix{loop_.row(i, entry * rows), loop_.inner().strides[i] * loop_.widths[i]};
    };
    return {matrix(0), matrix(1), plan_.weight, {plan_.bias, 0}, matrix(2), matrix(3)};
  }

 private:
  const LinearPlan& plan_;
  detail::RowLoop<4> loop_;
};

class ConvolutionProduct : public Product {
 public:
  explicit ConvolutionProduct(const LinearPlan& plan)
      : plan_(plan), whole_(LinearProduct(plan).at(0)) {
    const detail::Windows& windows = *plan.windows;
    batch = is_depthwise() ? 1 : windows.groups;
    rows = plan.rows.numel;
    columns = plan.outputs / batch;
    depth = plan.inputs / (windows.is_winograd ? detail::kWinogradPoints : 1);
    activation = plan.activation;
    activates_last = plan.activates_last;
    ceiling = plan.ceiling;
    const bool is_pointwise = std::ranges::all_of(windows.axes, [](const detail::WindowAxis& axis) {
      return axis.kernel == 1 && axis.stride == 1 && axis.padding == 0 &&
             axis.inputs == axis.outputs;
    });
    if (is_pointwise && !is_depthwise()) {
      whole_.left = {{const_cast<std::byte*>(windows.data), kFloat32, sizeof(float)},
                     windows.groups * windows.channels * std::int64_t{sizeof(float)}};
    } else {
      whole_.left = {};
      whole_.windows = &windows;
    }
  }

  bool is_depthwise() const {
    return plan_.windows->channels == 1 && plan_.windows->groups == plan_.outputs;
  }

  Operands at(std::int64_t group) const override {
    Operands part = whole_;
    for (Matrix* matrix : {&part.out, &part.bias, &part.residual}) {
      if (matrix->first.data != nullptr) *matrix = matrix->from(0, group * columns);
    }
    if (part.windows == nullptr) part.left = part.left.from(0, group * depth);
    part.right.data =
        part.right.data.from(group * columns / (part.right.is_packed ? kPanelRows : 1), 0);
    return part;
  }

 private:
  const LinearPlan& plan_;
  Operands whole_;
};

class BatchedProduct : public Product {
 public:
  explicit BatchedProduct(const MatmulPlan& plan) : plan_(plan) {
    type = plan.type;
    batch = plan.batch.numel;
    rows = plan.rows;
    columns = plan.columns;
    depth = plan.depth;
  }

  Operands at(std::int64_t entry) const override {
    return {plan_.matrix(0, entry), plan_.matrix(1, entry), {plan_.matrix(2, entry).transposed()}};
  }

 private:
  const MatmulPlan& plan_;
};

/// It takes `kWidth` columns at a time, which are adjacent in `b` and the output.
template <class T, std::int64_t kWidth>
void multiply_tiny(const MatmulPlan& plan, std::int64_t entry) {
  const Matrix out = plan.matrix(0, entry);
  const Matrix a = plan.matrix(1, entry);
  const Matrix b = plan.matrix(2, entry);
  const auto at = [](const Matrix& x, std::int64_t row, std::int64_t column) {
    return reinterpret_cast<T*>(x.from(row, column).first.data);
  };
  const auto [rows, columns, depth] = std::tuple(plan.rows, plan.columns, plan.depth);
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t next = 0; next < columns; next += kWidth) {
      const std::int64_t column = std::min(next, columns - kWidth);
      T sums[kWidth] = {};
      for (std::int64_t k = 0; k < depth; ++k) {
        T factors[kWidth];
        std::memcpy(factors, at(b, k, column), sizeof(factors));
        for (std::int64_t i = 0; i < kWidth; ++i) {
          sums[i] = detail::math::plus(sums[i], detail::math::times(*at(a, row, k), factors[i]));
        }
      }
      std::memcpy(at(out, row, column), sums, sizeof(sums));
    }
  }
}

}  // namespace
}  // namespace plait::cpu

template <>
void plait::detail::CpuBackend::run(const LinearPlan& plan, const Launch& launch) {
  if (plan.windows != nullptr) {
    const cpu::ConvolutionProduct product(plan);
    if (plan.windows->is_winograd) return multiply_by_winograd(product, launch.context);
    return (product.is_depthwise() ? cpu::multiply_depthwise : cpu::multiply_by_tiles)(
        product, launch.context);
  }
  const cpu::LinearProduct product(plan);
  if (is_integral_type(plan.rows.dtypes[1])) {
    return multiply_integers(product, plan.scale, plan.zero_point, launch.context);
  }
  if (plan.precision == Precision::Fast && try_multiply_rounded(product, launch.context)) return;
  multiply_exactly(product, launch.context);
}

template <>
void plait::detail::CpuBackend::run(const MatmulPlan& plan, const Launch& launch) {
  const double each = static_cast<double>(plan.rows * plan.columns) * plan.depth;
  const auto is_typed = [&](ScalarType dtype) { return dtype == plan.type; };
  const bool takes_fours = plan.type == kFloat32 && plan.columns >= 4 &&
                           plan.column_steps[0] == sizeof(float) &&
                           plan.column_steps[2] == sizeof(float);
  if (each > cpu::kTiny * (takes_fours ? 4 : 1) ||
      !std::ranges::all_of(plan.batch.dtypes, is_typed)) {
    return multiply_exactly(cpu::BatchedProduct(plan), launch.context);
  }
  const auto multiply =
      takes_fours ? cpu::multiply_tiny<float, 4>
                  : dispatch_product(plan.type, []<class T>() { return cpu::multiply_tiny<T, 1>; });
  cpu::for_each_row(launch.context, plan.batch.numel, static_cast<std::int64_t>(each), 0,
                    [&](float*, std::int64_t begin, std::int64_t end) {
                      for (std::int64_t i = begin; i < end; ++i) multiply(plan, i);
                    });
}
