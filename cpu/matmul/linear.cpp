// A product of a few rows waits on memory, and reads each weight once, where it lies. One of many
// rows waits on arithmetic, and works on panels of them.

#include <algorithm>

#include "core/src/backend/backend.h"
#include "core/src/matmul/plan.h"
#include "cpu/matmul/kernels.h"
#include "cpu/ops/floats.h"
#include "cpu/ops/kernels.h"
#include "cpu/runtime/workers.h"

namespace plait::cpu {
namespace {

using detail::LinearPlan;

// From one more on, a panel is faster even though most of it is padding.
constexpr std::int64_t kFewRows = 4;

double work_of(const LinearPlan& plan) {
  return static_cast<double>(plan.rows.numel) * plan.outputs * plan.inputs;
}

/// Adds the bias to `count` sums, and writes them from column `first` on.
void finish(const LinearPlan& plan, std::int64_t row, std::int64_t first, std::int64_t count,
            float* sums, float* buffer) {
  if (plan.bias.data != nullptr) {
    const float* bias = floats_of(plan.bias.from(first), count, buffer);
    combine_floats(detail::ElementwiseOp::Add, sums, bias, count);
  }
  write_floats(plan.rows.row(0, row).from(first), sums, count);
}

void read_inputs(const LinearPlan& plan, float* x) {
  const detail::DefaultFloatEnvironment environment;
  for (std::int64_t row = 0; row < plan.rows.numel; ++row) {
    read_floats(x + row * plan.inputs, plan.rows.row(1, row), plan.inputs);
  }
}

/// For a weight that lies as [N, K]: each output is a dot product.
void few_rows_by_dots(const LinearPlan& plan, const Context& context) {
  // Long runs suit the prefetcher, but a block must stay in cache if there is another row.
  const std::int64_t block_bytes = plan.rows.numel == 1 ? 1 << 20 : 256 << 10;
  constexpr std::int64_t kMostOutputs = 1024;
  const std::int64_t row_bytes = plan.inputs * plan.weight.data.first.step;
  const Workers workers(context, work_of(plan), ceil_div(plan.outputs, kPanelRows),
                        2 * kMostOutputs, plan.rows.numel * plan.inputs);
  const std::int64_t most = std::clamp(block_bytes / row_bytes, kPanelRows, kMostOutputs);
  const std::int64_t blocks = round_up(ceil_div(plan.outputs, most), workers.size());
  const std::int64_t block = round_up(ceil_div(plan.outputs, blocks), kPanelRows);
  float* x = workers.shared();
  read_inputs(plan, x);
  workers.for_each(plan.outputs, block, [&](float* sums, std::int64_t begin, std::int64_t end) {
    for (std::int64_t first = begin; first < end; first += block) {
      const std::int64_t count = std::min(block, end - first);
      for (std::int64_t row = 0; row < plan.rows.numel; ++row) {
        product_kernels().dot_rows(sums, plan.weight.data.from(first, 0), count,
                                   x + row * plan.inputs, plan.inputs);
        finish(plan, row, first, count, sums, sums + kMostOutputs);
      }
    }
  });
}

/// For a weight that lies as [K, N]: the output is a sum of its rows. Threads take slabs of whole
/// rows, which are long runs of memory, and the slabs' sums are added in a fixed order.
void few_rows_by_sums(const LinearPlan& plan, const Context& context) {
  constexpr std::int64_t kLeastSlab = 64;  // so that the sums are small beside the weights
  constexpr std::int64_t kMostSlabs = 16;
  constexpr std::int64_t kStrip = 4096;  // so that a strip's sums stay in the first-level cache
  const std::int64_t slab = std::max(kLeastSlab, ceil_div(plan.inputs, kMostSlabs));
  const std::int64_t slabs = ceil_div(plan.inputs, slab);
  const std::int64_t strips = ceil_div(plan.outputs, kStrip);
  const std::int64_t rows = plan.rows.numel;
  const std::int64_t pitch = round_up(plan.outputs, kPanelRows);
  const Workers workers(context, work_of(plan), slabs * strips, kStrip,
                        rows * (slabs * pitch + plan.inputs));
  const auto sums_of = [&](std::int64_t row, std::int64_t slab_index) {
    return workers.shared() + (row * slabs + slab_index) * pitch;
  };
  float* x = sums_of(rows, 0);
  read_inputs(plan, x);
  const Matrix weight = plan.weight.data.transposed();
  workers.for_each(slabs * strips, 1, [&](float* /*floats*/, std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      const std::int64_t k = i / strips * slab;
      const std::int64_t first = i % strips * kStrip;
      const std::int64_t count = std::min(kStrip, plan.outputs - first);
      for (std::int64_t row = 0; row < rows; ++row) {
        float* sums = sums_of(row, i / strips) + first;
        std::fill_n(sums, count, 0.F);
        product_kernels().add_rows(sums, weight.from(k, first), std::min(slab, plan.inputs - k),
                                   x + row * plan.inputs + k, count);
      }
    }
  });
  const std::int64_t share = round_up(ceil_div(plan.outputs, workers.size()), kPanelRows);
  workers.for_each(plan.outputs, share, [&](float* floats, std::int64_t begin, std::int64_t end) {
    for (std::int64_t first = begin; first < end; first += kStrip) {
      const std::int64_t count = std::min(kStrip, end - first);
      for (std::int64_t row = 0; row < rows; ++row) {
        float* sums = sums_of(row, 0) + first;
        for (std::int64_t i = 1; i < slabs; ++i) {
          combine_floats(detail::ElementwiseOp::Add, sums, sums_of(row, i) + first, count);
        }
        finish(plan, row, first, count, sums, floats);
      }
    }
  });
}

// A thread multiplies a block of weights by all the panels of a batch of rows. Those panels, at
// the block's depth, take half of a small second-level cache.
constexpr std::int64_t kBatchRows = 256;
constexpr std::int64_t kBlockDepth = 256;
constexpr std::int64_t kBlockColumns = 96;
// A pitch that is a multiple of 1 KiB would put a tile's columns in the same few cache sets.
constexpr std::int64_t kPaddedDepth = kBlockDepth + kPanelRows;
constexpr std::int64_t kBlockFloats = kBlockColumns * kPaddedDepth;
static_assert(kBlockColumns % kTileColumns == 0 && kBlockColumns % kPanelRows == 0);

/// Copies a block of the weight as floats, keeping it the way it lies.
Factors read_block(float* floats, const Matrix& weight, std::int64_t columns, std::int64_t depth) {
  const Matrix transposed = weight.transposed();
  if (is_dense(transposed.first) && !is_dense(weight.first)) {
    for (std::int64_t k = 0; k < depth; ++k) {
      read_floats(floats + k * kBlockColumns, transposed.row(k), columns);
    }
    return {floats, 1, kBlockColumns};
  }
  for (std::int64_t n = 0; n < columns; ++n) {
    read_floats(floats + n * kPaddedDepth, weight.row(n), depth);
  }
  return {floats, kPaddedDepth, 1};
}

/// Up to `kBatchRows` rows of `x`, as panels.
struct Batch {
  std::int64_t first_row;
  std::int64_t rows;
  float* panels;
};

void pack(const LinearPlan& plan, const Batch& batch, std::int64_t first) {
  Row rows[kPanelRows];
  const std::int64_t count = std::min(kPanelRows, batch.rows - first);
  for (std::int64_t i = 0; i < count; ++i) rows[i] = plan.rows.row(1, batch.first_row + first + i);
  pack_panel(batch.panels + first * plan.inputs, rows, count, plan.inputs);
}

void multiply_columns(const LinearPlan& plan, const Batch& batch, std::int64_t first,
                      float* floats) {
  const std::int64_t columns = std::min(kBlockColumns, plan.outputs - first);
  float* sums = floats + kBlockFloats;
  std::fill_n(sums, round_up(batch.rows, kPanelRows) * kBlockColumns, 0.F);
  for (std::int64_t k = 0, depth = 0; k < plan.inputs; k += depth) {
    depth = ceil_div(plan.inputs - k, ceil_div(plan.inputs - k, kBlockDepth));
    const Factors block = read_block(floats, plan.weight.data.from(first, k), columns, depth);
    for (std::int64_t row = 0; row < batch.rows; row += kPanelRows) {
      product_kernels().multiply_panel(sums + row * kBlockColumns,
                                       batch.panels + row * plan.inputs + k * kPanelRows, depth,
                                       block, columns);
    }
  }
  for (std::int64_t row = 0; row < batch.rows; ++row) {
    const std::int64_t in_panel = row % kPanelRows;
    if (in_panel == 0) unpack_panel(floats, kBlockColumns, sums + row * kBlockColumns, columns);
    finish(plan, batch.first_row + row, first, columns, floats + in_panel * kBlockColumns,
           floats + kPanelRows * kBlockColumns);
  }
}

void many_rows(const LinearPlan& plan, const Context& context) {
  const std::int64_t batch_rows =
      round_up(ceil_div(plan.rows.numel, ceil_div(plan.rows.numel, kBatchRows)), kPanelRows);
  const std::int64_t blocks = ceil_div(plan.outputs, kBlockColumns);
  const Workers workers(context, work_of(plan), blocks * (batch_rows / kPanelRows),
                        kBlockFloats + batch_rows * kBlockColumns, batch_rows * plan.inputs);
  // Where there are fewer blocks than threads, they share the rows out too.
  const std::int64_t part_rows =
      round_up(ceil_div(batch_rows, ceil_div(workers.size(), blocks)), kPanelRows);
  for (std::int64_t first = 0; first < plan.rows.numel; first += batch_rows) {
    const Batch batch = {first, std::min(batch_rows, plan.rows.numel - first), workers.shared()};
    workers.for_each(batch.rows, kPanelRows, [&](float*, std::int64_t begin, std::int64_t end) {
      for (std::int64_t row = begin; row < end; row += kPanelRows) pack(plan, batch, row);
    });
    const std::int64_t parts = ceil_div(batch.rows, part_rows);
    workers.for_each(blocks * parts, 1, [&](float* floats, std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) {
        const std::int64_t row = i % parts * part_rows;
        const Batch part = {first + row, std::min(part_rows, batch.rows - row),
                            batch.panels + row * plan.inputs};
        multiply_columns(plan, part, i / parts * kBlockColumns, floats);
      }
    });
  }
}

void run_linear(const LinearPlan& plan, const Context& context) {
  if (plan.rows.numel <= kFewRows && plan.inputs > 0) {
    if (is_dense(plan.weight.data.first)) return few_rows_by_dots(plan, context);
    if (is_dense(plan.weight.data.transposed().first)) return few_rows_by_sums(plan, context);
  }
  many_rows(plan, context);
}

}  // namespace
}  // namespace plait::cpu

template <>
void plait::detail::CpuBackend::run(const LinearPlan& plan, const Launch& launch) {
  cpu::run_linear(plan, launch.context);
}
