#include "cpu/quant/packing.h"

#include <algorithm>

#include "core/src/backend/backend.h"
#include "cpu/ops/floats.h"
#include "cpu/runtime/workers.h"

namespace plait::cpu {
namespace {

using detail::WeightView;

template <bool kUnpacks>
void move_blocks(nn::WeightFormat format, std::byte* panel, const Matrix blocks, std::int64_t rows,
                 std::int64_t count) {
  detail::dispatch_blocks(format, [=]<class F>() {
    for (std::int64_t i = 0; i < count; ++i) {
      for (std::int64_t row = 0; row < rows; ++row) {
        Packing<F>::template move<kUnpacks>(panel + i * Packing<F>::kBytes, row,
                                            blocks.row(row).data + i * F::kBytes);
      }
    }
  });
}

template <class F>
void read_blocks(float* out, const WeightView& weight, std::int64_t n, std::int64_t first,
                 std::int64_t count) {
  for (std::int64_t i = first / F::kValues; i < (first + count) / F::kValues; ++i) {
    std::byte block[F::kBytes];
    if (weight.is_packed) {
      std::byte* const panel = weight.data.row(n / kPanelRows).data;
      Packing<F>::template move<true>(panel + i * Packing<F>::kBytes, n % kPanelRows, block);
    } else {
      std::memcpy(block, weight.data.row(n).data + i * F::kBytes, F::kBytes);
    }
    for (int group = 0; group < F::kValues / F::kGroup; ++group) {
      const detail::BlockGroup<F> values(block, group);
      for (int j = 0; j < F::kGroup; ++j) *out++ = values[group * F::kGroup + j];
    }
  }
}

void apply_scales(float* values, const WeightView& weight, std::int64_t n, std::int64_t first,
                  std::int64_t count) {
  for (std::int64_t k = first; k < first + count;) {
    const std::int64_t at = weight.scale_index(n, k);
    const float scale = weight.scales[at];
    const float zero = weight.zero_points != nullptr ? weight.zero_points[at] : 0;
    const std::int64_t run = std::min(first + count, round_up(k + 1, weight.block_columns)) - k;
    for (std::int64_t i = 0; i < run; ++i) values[i] = (values[i] - zero) * scale;
    values += run;
    k += run;
  }
}

}  // namespace

void pack_blocks(nn::WeightFormat format, std::byte* panel, const Matrix& blocks, std::int64_t rows,
                 std::int64_t count) {
  move_blocks<false>(format, panel, blocks, rows, count);
}

void read_weights(float* out, const WeightView& weight, std::int64_t n, std::int64_t first,
                  std::int64_t count) {
  if (detail::has_blocks(weight.format)) {
    return detail::dispatch_blocks(
        weight.format, [&]<class F>() { read_blocks<F>(out, weight, n, first, count); });
  }
  Row row = weight.data.row(weight.is_packed ? n / kPanelRows : n);
  if (weight.is_packed) row = {row.from(n % kPanelRows).data, row.dtype, row.step * kPanelRows};
  read_floats(out, row.from(first), count);
  if (weight.scales != nullptr) apply_scales(out, weight, n, first, count);
}

}  // namespace plait::cpu

template <>
void plait::detail::CpuBackend::run(const PackPlan& plan, const Launch& launch) {
  const auto move = plan.unpacks ? cpu::move_blocks<true> : cpu::move_blocks<false>;
  cpu::for_each_row(
      launch.context, ceil_div(plan.rows, kPanelRows), plan.blocks_in_row * 32 * kPanelRows, 0,
      [&](float*, std::int64_t begin, std::int64_t end) {
        for (std::int64_t i = begin; i < end; ++i) {
          move(plan.format, plan.panels.row(i).data, plan.blocks.from(i * kPanelRows, 0),
               std::min(kPanelRows, plan.rows - i * kPanelRows), plan.blocks_in_row);
        }
      });
}
