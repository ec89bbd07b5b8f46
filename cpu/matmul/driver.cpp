#include "cpu/matmul/driver.h"

#include <algorithm>
#include <utility>

#include "core/src/matmul/plan.h"
#include "cpu/matmul/fused_kernels.h"
#include "cpu/ops/floats.h"
#include "cpu/ops/kernels.h"
#include "cpu/ops/regions.h"

namespace plait::cpu {
namespace {

using detail::ElementwiseOp;

// Enough that loading the right side is a small part of the work.
constexpr std::int64_t kMostRows = 512;
// A call can be cancelled between tasks. This bounds them, unless the depth alone is past it.
constexpr std::int64_t kMostWork = 1 << 29;
// Threads take smaller ones several at a time.
constexpr double kLeastWork = 1 << 16;
// Past this depth, float32 sums go on in float64, so that their error stops growing.
constexpr std::int64_t kLongestSum = 1 << 14;

class Driver {
 public:
  Driver(const Product& product, const Method& method, const Context& context)
      : product_(product),
        method_(method),
        width_(element_size(product.type)),
        panels_(ceil_div(product.columns, kPanelRows)),
        columns_(std::min(method.columns, panels_ * kPanelRows)),
        // An odd number of lines, so that the rows fall into different sets of the cache.
        pitch_(columns_ * width_ | kCacheLine),
        is_deep_(product.depth > method.depth),
        is_long_(product.type == kFloat32 && product.depth > kLongestSum),
        rows_(even_part(product.rows,
                        std::min(is_deep_ ? kMostRows : 8 * kMostRows,
                                 kMostWork / columns_ / (product.depth + 1)),
                        method.row_multiple)),
        sums_bytes_((is_deep_ ? rows_ : method.strip_rows) * pitch_),
        workers_(context, work(), product.batch * panels_ * ceil_div(product.rows, kTileRows),
                 round_up(method.own_bytes, kCacheLine) + pitch_ + sums_bytes_ * (is_long_ ? 3 : 1),
                 method.shared_bytes) {}

  void run() const {
    const Grid grid = plan_grid();
    const std::int64_t tasks = product_.batch * grid.down * grid.across;
    const auto grains = static_cast<std::int64_t>(
        std::clamp<double>(work() / kLeastWork, workers_.size(), INT32_MAX));
    method_.prepare(workers_);
    workers_.for_each(tasks, ceil_div(tasks, grains),
                      [&](std::byte* own, std::int64_t begin, std::int64_t end) {
                        for (std::int64_t task = begin; task < end; ++task) run(grid, task, own);
                      });
  }

 private:
  /// How each product is cut into tasks.
  struct Grid {
    std::int64_t rows;  // of a task
    std::int64_t down, across;
  };

  /// Cuts finer until the threads get as many tasks each, or so many that it no longer matters.
  Grid plan_grid() const {
    std::int64_t down = ceil_div(product_.rows, rows_);
    std::int64_t across = ceil_div(panels_ * kPanelRows, columns_);
    const auto is_uneven = [threads = workers_.size()](std::int64_t tasks) {
      return tasks % threads != 0 && tasks < 8 * threads;
    };
    while (is_uneven(product_.batch * down * across)) {
      const bool may_cut_rows = product_.rows / (down + 1) >= method_.row_multiple;
      if (across == panels_ && !may_cut_rows) break;
      // Cutting the rows loads the right side again, which costs more than reading the left again.
      const bool is_tall = product_.rows / down > 4 * product_.columns / across;
      ++(across == panels_ || (may_cut_rows && is_tall) ? down : across);
    }
    const std::int64_t rows =
        std::min(rows_, round_up(ceil_div(product_.rows, down), method_.row_multiple));
    return {rows, ceil_div(product_.rows, rows), across};
  }

  void run(const Grid& grid, std::int64_t task, std::byte* own) const {
    const std::int64_t entry = task / grid.across / grid.down;
    const std::int64_t row = task / grid.across % grid.down * grid.rows;
    const auto column_of = [&](std::int64_t part) {
      return std::min(panels_ * part / grid.across * kPanelRows, product_.columns);
    };
    const std::int64_t first = column_of(task % grid.across);
    const std::int64_t last = column_of(task % grid.across + 1);
    const std::int64_t cut = method_.keeps_panels_whole ? last - last % kPanelRows : last;
    const Operands operands = product_.at(entry);
    for (const auto& [from, to] : {std::pair(first, cut), {cut, last}}) {
      const Sums sums = {nullptr, 0, std::min(grid.rows, product_.rows - row), to - from, 0, false};
      if (from < to) multiply({operands, entry, row, from, 0, sums, own, workers_.shared()});
    }
  }

  double work() const {
    return static_cast<double>(product_.batch * product_.rows * product_.columns) *
           static_cast<double>(product_.depth + 1);
  }

  bool is_plain(const Operands& operands) const {
    return product_.activation == nn::Activation::None && operands.bias.first.data == nullptr &&
           operands.multiplier.first.data == nullptr && operands.residual.first.data == nullptr;
  }

  static bool reads_out(const Operands& operands) {
    const std::byte* const out = operands.out.first.data;
    return operands.multiplier.first.data == out || operands.residual.first.data == out;
  }

  /// All of the depth, for the rows and columns of `block`.
  void multiply(Block block) const {
    const Matrix out = block.operands.out.from(block.row, block.column);
    const bool is_direct = !reads_out(block.operands) && out.first.dtype == product_.type &&
                           is_dense(out.first) && block.sums.columns % kPanelRows == 0 && !is_long_;
    std::byte* const buffer = block.own + round_up(method_.own_bytes, kCacheLine);
    std::byte* const sums = is_direct ? out.first.data : buffer + pitch_;
    const std::int64_t pitch = is_direct ? out.pitch : pitch_;
    auto* const totals = reinterpret_cast<double*>(buffer + pitch_ + sums_bytes_);
    const std::int64_t span = is_long_ ? round_up(kLongestSum, method_.depth) : INT64_MAX;
    for (bool is_last = false; !is_last; block.k += block.sums.depth) {
      block.sums.depth = std::min(method_.depth, product_.depth - block.k);
      const std::int64_t end = block.k + block.sums.depth;
      is_last = end == product_.depth;
      method_.load(block);
      for (std::int64_t row = 0, rows = 0; row < block.sums.rows; row += rows) {
        rows = std::min(even_part(block.sums.rows - row, method_.strip_rows, method_.row_multiple),
                        block.sums.rows - row);
        Block strip = block;
        strip.row += row;
        strip.is_first_strip = row == 0;
        strip.sums = {sums + (is_deep_ || is_direct ? row * pitch : 0),
                      pitch,
                      rows,
                      block.sums.columns,
                      block.sums.depth,
                      block.k % span != 0};
        method_.multiply(strip);
        if (is_long_ && (is_last || end % span == 0)) {
          carry(strip.sums, totals + row * columns_, end <= span);
        }
        if (!is_last || (is_direct && is_plain(block.operands)) || try_finish_at_once(strip))
          continue;
        finish(strip, reinterpret_cast<float*>(buffer));
        if (is_direct) continue;
        copy_matrix(out.from(row, 0), {{strip.sums.data, product_.type, width_}, pitch}, rows,
                    strip.sums.columns);
      }
    }
  }

  /// Adds the sums to their totals, and leaves those in both.
  void carry(const Sums& sums, double* totals, bool is_first) const {
    for (std::int64_t row = 0; row < sums.rows; ++row, totals += columns_) {
      auto* const floats = reinterpret_cast<float*>(sums.data + row * sums.pitch);
      for (std::int64_t i = 0; i < sums.columns; ++i) {
        totals[i] = floats[i] + (is_first ? 0 : totals[i]);
        floats[i] = static_cast<float>(totals[i]);
      }
    }
  }

  /// The usual steps take one pass, or one on each side of an activation that costs more.
  bool try_finish_at_once(const Block& strip) const {
    const Operands& operands = strip.operands;
    const auto part = [&](const Matrix& whole) {
      return whole.first.data == nullptr ? whole : whole.from(strip.row, strip.column);
    };
    const bool rectifies = product_.activation == nn::Activation::Relu;
    Finish steps = {part(operands.out),
                    part(operands.bias),
                    part(operands.residual),
                    rectifies && !product_.activates_last,
                    rectifies && product_.activates_last,
                    product_.ceiling};
    const auto suits = [](const Matrix& m) {
      return m.first.data == nullptr || is_floats(m.first);
    };
    if (product_.type != kFloat32 || operands.multiplier.first.data != nullptr ||
        !suits(steps.out) || !suits(steps.bias) || !suits(steps.residual)) {
      return false;
    }
    const Sums& sums = strip.sums;
    if (!rectifies && product_.activation != nn::Activation::None) {
      fused_.finish(sums, {{{sums.data}, sums.pitch},
                           std::exchange(steps.bias, {}),
                           product_.activates_last ? std::exchange(steps.residual, {}) : Matrix{},
                           false,
                           false});
      for (std::int64_t row = 0; row < sums.rows; ++row) {
        auto* const floats = reinterpret_cast<float*>(sums.data + row * sums.pitch);
        combine_floats(detail::operation_of(product_.activation), floats, floats, sums.columns);
      }
    }
    fused_.finish(sums, steps);
    return true;
  }

  void finish(const Block& strip, float* buffer) const {
    const Sums& sums = strip.sums;
    const Operands& operands = strip.operands;
    for (std::int64_t row = 0; row < sums.rows && !is_plain(operands); ++row) {
      auto* const floats = reinterpret_cast<float*>(sums.data + row * sums.pitch);
      const auto combine = [&](ElementwiseOp op, const Matrix& other) {
        if (other.first.data == nullptr) return;
        const Row there = other.from(strip.row + row, strip.column).first;
        combine_floats(op, floats, floats_of(there, sums.columns, buffer), sums.columns);
      };
      combine(ElementwiseOp::Add, operands.bias);
      if (product_.activates_last) combine(ElementwiseOp::Add, operands.residual);
      if (product_.activation == nn::Activation::Relu) std::fill_n(buffer, sums.columns, 0.F);
      if (product_.activation != nn::Activation::None) {
        combine_floats(detail::operation_of(product_.activation), floats, buffer, sums.columns);
      }
      if (product_.ceiling < INFINITY) {
        std::fill_n(buffer, sums.columns, product_.ceiling);
        combine_floats(ElementwiseOp::Minimum, floats, buffer, sums.columns);
      }
      combine(ElementwiseOp::Mul, operands.multiplier);
      if (!product_.activates_last) combine(ElementwiseOp::Add, operands.residual);
    }
  }

  const Product& product_;
  const Method& method_;
  const FusedKernels& fused_ = fused_kernels();
  std::int64_t width_;
  std::int64_t panels_;
  std::int64_t columns_;  // of a block, at most
  std::int64_t pitch_;    // of its sums
  bool is_deep_;          // so that they last from one block of the depth to the next
  bool is_long_;
  std::int64_t rows_;
  std::int64_t sums_bytes_;
  ByteWorkers workers_;
};

}  // namespace

void drive(const Product& product, const Method& method, const Context& context) {
  Driver(product, method, context).run();
}

}  // namespace plait::cpu
