// Batches of products, in any compute type. A task is a block of one result. The columns of `b` are
// packed as panels, which the rows of `a` multiply where they lie.

#include <algorithm>

#include "core/src/backend/backend.h"
#include "core/src/matmul/plan.h"
#include "core/src/ops/math/complex.h"
#include "cpu/matmul/kernels.h"
#include "cpu/ops/regions.h"
#include "cpu/runtime/workers.h"

namespace plait::cpu {
namespace {

using detail::MatmulPlan;
using detail::math::plus;
using detail::math::times;

// The blocks of the three matrices together fit a small second-level cache.
constexpr std::int64_t kBlockRows = 32 * kTileColumns;
constexpr std::int64_t kBlockColumns = 8 * kPanelRows;
constexpr std::int64_t kDepthBytes = 1024;
// Up to this many multiply-adds, packing would cost more than the product.
constexpr std::int64_t kTiny = 1024;

template <class T>
void multiply_panel(T* out, const T* panel, std::int64_t depth, const BasicFactors<T>& factors,
                    std::int64_t columns) {
  if constexpr (std::is_same_v<T, float>) {
    product_kernels().multiply_panel(out, panel, depth, factors, columns);
  } else if constexpr (std::is_same_v<T, double>) {
    product_kernels().multiply_wide_panel(out, panel, depth, factors, columns);
  } else {
    for (std::int64_t column = 0; column < columns; ++column, out += kPanelRows) {
      T sums[kPanelRows] = {};
      for (std::int64_t k = 0; k < depth; ++k) {
        const T factor = factors.data[column * factors.column_stride + k * factors.depth_stride];
        for (std::int64_t i = 0; i < kPanelRows; ++i) {
          sums[i] = plus(sums[i], times(panel[k * kPanelRows + i], factor));
        }
      }
      for (std::int64_t i = 0; i < kPanelRows; ++i) out[i] = plus(out[i], sums[i]);
    }
  }
}

template <class T>
class Product {
 public:
  explicit Product(const MatmulPlan& plan)
      : plan_(plan),
        is_transposed_(plan.columns < kPanelRows && plan.rows > plan.columns),
        rows_(is_transposed_ ? plan.columns : plan.rows),
        columns_(is_transposed_ ? plan.rows : plan.columns),
        block_rows_(even_part(rows_, kBlockRows, kTileColumns)),
        block_columns_(even_part(columns_, kBlockColumns, kPanelRows)),
        block_depth_(even_part(plan.depth, kDepthBytes / sizeof(T), 1)) {}

  void run(const Context& context) const {
    const double each = static_cast<double>(rows_ * columns_) * static_cast<double>(plan_.depth);
    const auto is_typed = [&](ScalarType dtype) { return dtype == plan_.type; };
    if (each <= kTiny && std::ranges::all_of(plan_.batch.dtypes, is_typed)) {
      return for_each_row(context, plan_.batch.numel, static_cast<std::int64_t>(each), 0,
                          [&](float*, std::int64_t begin, std::int64_t end) {
                            for (std::int64_t i = begin; i < end; ++i) multiply_tiny(i);
                          });
    }
    const std::int64_t down = ceil_div(rows_, block_rows_);
    const std::int64_t across = ceil_div(columns_, block_columns_);
    const std::int64_t tasks = plan_.batch.numel * down * across;
    const std::int64_t own = kTileBytes / sizeof(T) +
                             (block_depth_ + block_rows_) * block_columns_ +
                             block_rows_ * block_depth_;
    const BasicWorkers<T> workers(context, each * static_cast<double>(plan_.batch.numel), tasks,
                                  own);
    workers.for_each(tasks, 1, [&](T* memory, std::int64_t begin, std::int64_t end) {
      for (std::int64_t task = begin; task < end; ++task) {
        multiply_block(task / across / down, task / across % down * block_rows_,
                       task % across * block_columns_, memory);
      }
    });
  }

 private:
  static constexpr std::int64_t kWidth = sizeof(T);

  static std::int64_t even_part(std::int64_t size, std::int64_t most, std::int64_t multiple) {
    return round_up(ceil_div(size, ceil_div(size, most)), multiple);
  }

  Matrix matrix(int operand, std::int64_t index) const {
    if (!is_transposed_) return plan_.matrix(operand, index);
    return plan_.matrix(operand == 0 ? 0 : 3 - operand, index).transposed();
  }

  void multiply_tiny(std::int64_t index) const {
    const Matrix out = matrix(0, index);
    const Matrix a = matrix(1, index);
    const Matrix b = matrix(2, index);
    const auto at = [](const Matrix& x, std::int64_t row, std::int64_t column) -> T& {
      return *reinterpret_cast<T*>(x.row(row).from(column).data);
    };
    for (std::int64_t row = 0; row < rows_; ++row) {
      for (std::int64_t column = 0; column < columns_; ++column) {
        T sum = 0;
        for (std::int64_t k = 0; k < plan_.depth; ++k) {
          sum = plus(sum, times(at(a, row, k), at(b, k, column)));
        }
        at(out, row, column) = sum;
      }
    }
  }

  /// Between the first `rows` and `columns` of a matrix, and panels that have room for `room` rows.
  void move_panels(bool packs, const Matrix& x, std::int64_t rows, std::int64_t columns, T* panels,
                   std::int64_t room, std::byte* tiles) const {
    const auto move = [&](std::int64_t first, std::int64_t count, std::int64_t width) {
      const Elements there = {x.first.from(first).data, x.first.dtype};
      const Elements here = {panels + first * room, plan_.type};
      detail::LoopAxis<2> axes[] = {
          {count, {room * kPanelRows * kWidth, kPanelRows * x.first.step}},
          {rows, {kPanelRows * kWidth, x.pitch}},
          {width, {kWidth, x.first.step}}};
      if (packs) return copy_box(here, there, axes, tiles);
      for (auto& axis : axes) std::swap(axis.strides[0], axis.strides[1]);
      copy_box(there, here, axes, tiles);
    };
    const std::int64_t whole = columns / kPanelRows * kPanelRows;
    move(0, whole / kPanelRows, kPanelRows);
    if (whole == columns) return;
    if (packs) std::fill_n(panels + whole * room, room * kPanelRows, T(0));
    move(whole, 1, columns - whole);
  }

  BasicFactors<T> factors_of(const Matrix& a, std::int64_t rows, std::int64_t depth, T* buffer,
                             std::byte* tiles) const {
    if (a.first.dtype == plan_.type) {
      return {reinterpret_cast<const T*>(a.first.data), a.pitch / kWidth, a.first.step / kWidth};
    }
    const detail::LoopAxis<2> axes[] = {{rows, {depth * kWidth, a.pitch}},
                                        {depth, {kWidth, a.first.step}}};
    copy_box({buffer, plan_.type}, {a.first.data, a.first.dtype}, axes, tiles);
    return {buffer, depth, 1};
  }

  void multiply_block(std::int64_t index, std::int64_t row, std::int64_t column, T* memory) const {
    const std::int64_t rows = std::min(block_rows_, rows_ - row);
    const std::int64_t columns = std::min(block_columns_, columns_ - column);
    auto* const tiles = reinterpret_cast<std::byte*>(memory);
    T* const panels = memory + kTileBytes / kWidth;
    T* const sums = panels + block_depth_ * block_columns_;
    T* const buffer = sums + block_rows_ * block_columns_;
    std::fill(sums, buffer, T(0));
    const Matrix a = matrix(1, index);
    const Matrix b = matrix(2, index);
    for (std::int64_t k = 0; k < plan_.depth; k += block_depth_) {
      const std::int64_t depth = std::min(block_depth_, plan_.depth - k);
      move_panels(true, b.from(k, column), depth, columns, panels, depth, tiles);
      const BasicFactors<T> factors = factors_of(a.from(row, k), rows, depth, buffer, tiles);
      for (std::int64_t first = 0; first < columns; first += kPanelRows) {
        multiply_panel(sums + first * block_rows_, panels + first * depth, depth, factors, rows);
      }
    }
    move_panels(false, matrix(0, index).from(row, column), rows, columns, sums, block_rows_, tiles);
  }

  const MatmulPlan& plan_;
  bool is_transposed_;  // so that the longer side fills the panels
  std::int64_t rows_, columns_;
  std::int64_t block_rows_, block_columns_, block_depth_;
};

}  // namespace
}  // namespace plait::cpu

template <>
void plait::detail::CpuBackend::run(const MatmulPlan& plan, const Launch& launch) {
  dispatch_product(plan.type, [&]<class T>() { cpu::Product<T>(plan).run(launch.context); });
}
