// Attention a block of keys at a time, with a running softmax: the weights are relative to the
// largest score so far, and what has been summed shrinks when a larger one comes.

#include <algorithm>
#include <limits>

#include "core/src/backend/backend.h"
#include "core/src/nn/plan.h"
#include "cpu/nn/kernels.h"
#include "cpu/ops/floats.h"
#include "cpu/ops/kernels.h"
#include "cpu/runtime/workers.h"

namespace plait::cpu {
namespace {

using detail::AttentionPlan;

// A block's scores for a panel of queries, with its keys or values, fit the first-level cache.
constexpr std::int64_t kBlockKeys = 16 * kTileColumns;
// From one more on, a panel is faster even though most of it is padding.
constexpr std::int64_t kFewQueries = 3;
// Not minus infinity, which a hidden key's score could not be taken from.
constexpr float kNoPeak = std::numeric_limits<float>::lowest();

/// One head of one entry of the batch.
struct Head {
  Matrix out, query, key, value, bias;
  Row mask;
};

/// How a thread's floats are laid out. Nothing depends on the number of keys, so that a cache can
/// grow without more memory being needed.
struct Layout {
  explicit Layout(const AttentionPlan& plan)
      : columns(round_up(plan.value_size, kTileColumns * kPanelRows)),
        results(plan.key_size * kPanelRows),
        scores(results + columns * kPanelRows),
        block(scores + kBlockKeys * kPanelRows),
        size(block + kBlockKeys * std::max(plan.key_size, columns)) {}

  std::int64_t columns;  // of the results, with padding
  std::int64_t results;  // the queries come before them
  std::int64_t scores;
  std::int64_t block;  // keys or values that need converting
  std::int64_t size;
};

/// Calls `visit(first, count)` for blocks that cover the keys in [begin, end) that are not masked.
template <class Visit>
void for_each_block(const Row& mask, std::int64_t begin, std::int64_t end, const Visit& visit) {
  const auto shown = [&](std::int64_t key) { return *mask.from(key).data != std::byte{0}; };
  for (std::int64_t first = std::max<std::int64_t>(begin, 0); first < end;) {
    std::int64_t count = std::min(kBlockKeys, end - first);
    for (std::int64_t i = 0; mask.data != nullptr && i < count; ++i) {
      if (!shown(first + i)) count = i;
    }
    if (count > 0) visit(first, count);
    first += std::max<std::int64_t>(count, 1);
  }
}

Matrix copy_as_floats(const Matrix& matrix, std::int64_t rows, std::int64_t length, float* buffer) {
  for (std::int64_t i = 0; i < rows; ++i) read_floats(buffer + i * length, matrix.row(i), length);
  return {float_row(buffer), length * std::int64_t{sizeof(float)}};
}

void attend_one(const AttentionPlan& plan, const Head& head, std::int64_t index, float* floats) {
  const RowKernels& rows = row_kernels();
  const ProductKernels& products = product_kernels();
  const Layout layout(plan);
  float* query = floats;
  float* result = floats + layout.results;
  float* scores = floats + layout.scores;
  rows.scale(query, floats_of(head.query.row(index), plan.key_size, query), plan.key_size,
             plan.scale);
  std::fill_n(result, plan.value_size, 0.F);
  float peak = kNoPeak;
  float total = 0;
  for_each_block(
      head.mask, plan.keys_passed_by(index), plan.keys_seen_by(index),
      [&](std::int64_t first, std::int64_t count) {
        const auto dense = [&](const Matrix& all, std::int64_t length) {
          const Matrix block = all.from(first, 0);
          return is_dense(all.first) ? block
                                     : copy_as_floats(block, count, length, floats + layout.block);
        };
        products.dot_rows(scores, dense(head.key, plan.key_size), count, query, plan.key_size);
        if (head.bias.first.data != nullptr) {
          const float* bias =
              floats_of(head.bias.row(index).from(first), count, floats + layout.block);
          combine_floats(detail::ElementwiseOp::Add, scores, bias, count);
        }
        float shrink = peak;
        peak = std::max(peak, float_reductions().largest(scores, count));
        rows.exponentiate(&shrink, &shrink, 1, peak);
        rows.exponentiate(scores, scores, count, peak);
        total = total * shrink + float_reductions().sum(scores, count);
        rows.scale(result, result, plan.value_size, shrink);
        products.add_rows(result, dense(head.value, plan.value_size), count, scores,
                          plan.value_size);
      });
  if (total != 0) rows.scale(result, result, plan.value_size, 1 / total);
  write_floats(head.out.row(index), result, plan.value_size);
}

/// The rows of a block as the columns of a product.
Factors factors_of(Matrix block, std::int64_t rows, std::int64_t length, float* buffer) {
  if (block.first.dtype != kFloat32) block = copy_as_floats(block, rows, length, buffer);
  constexpr std::int64_t kWidth = sizeof(float);
  return {reinterpret_cast<const float*>(block.first.data), block.pitch / kWidth,
          block.first.step / kWidth};
}

/// For the scores of the keys from `first` on and the queries from `index` on.
void add_bias(const Matrix& bias, std::int64_t index, std::int64_t queries, std::int64_t first,
              std::int64_t count, float* scores, float* buffer) {
  Row rows[kPanelRows];
  for (std::int64_t i = 0; i < queries; ++i) rows[i] = bias.row(index + i).from(first);
  pack_panel(buffer, rows, queries, count);
  combine_floats(detail::ElementwiseOp::Add, scores, buffer, count * kPanelRows);
}

/// The causal mask and its window, for the same.
void hide_keys(const AttentionPlan& plan, std::int64_t index, std::int64_t first,
               std::int64_t count, float* scores) {
  constexpr float kHidden = -std::numeric_limits<float>::infinity();
  for (std::int64_t key = first; plan.causal && key < first + count; ++key, scores += kPanelRows) {
    const std::int64_t earliest = key - plan.keys_seen_by(index) + 1;  // of the queries that see it
    std::fill(scores, scores + std::max<std::int64_t>(earliest, 0), kHidden);
    std::fill(scores + std::min(earliest + plan.window, kPanelRows), scores + kPanelRows, kHidden);
  }
}

void attend_panel(const AttentionPlan& plan, const Head& head, std::int64_t index, float* floats) {
  const RowKernels& rows = row_kernels();
  const ProductKernels& products = product_kernels();
  const Layout layout(plan);
  float* panel = floats;
  float* results = floats + layout.results;
  float* scores = floats + layout.scores;
  float* buffer = floats + layout.block;

  const std::int64_t queries = std::min(kPanelRows, plan.queries - index);
  Row query_rows[kPanelRows];
  for (std::int64_t i = 0; i < queries; ++i) query_rows[i] = head.query.row(index + i);
  pack_panel(panel, query_rows, queries, plan.key_size);
  rows.scale(panel, panel, plan.key_size * kPanelRows, plan.scale);
  std::fill_n(results, layout.columns * kPanelRows, 0.F);
  float peaks[kPanelRows];
  float totals[kPanelRows] = {};
  std::fill_n(peaks, kPanelRows, kNoPeak);

  const std::int64_t seen = plan.keys_seen_by(index + queries - 1);
  for_each_block(
      head.mask, plan.keys_passed_by(index), seen, [&](std::int64_t first, std::int64_t count) {
        std::fill_n(scores, round_up(count, kTileColumns) * kPanelRows, 0.F);
        const Factors keys = factors_of(head.key.from(first, 0), count, plan.key_size, buffer);
        products.multiply_panel(scores, panel, plan.key_size, keys, count);
        if (head.bias.first.data != nullptr)
          add_bias(head.bias, index, queries, first, count, scores, buffer);
        hide_keys(plan, index, first, count, scores);
        rows.weigh_panel(scores, count, peaks, totals, results, plan.value_size);
        const Factors values =
            factors_of(head.value.from(first, 0), count, plan.value_size, buffer);
        const auto from = [&](std::int64_t key) {
          return Factors{values.data + key * values.column_stride, values.depth_stride,
                         values.column_stride};
        };
        // Every query sees the keys between these two.
        const auto from_first = [&](std::int64_t key) {
          return std::clamp<std::int64_t>(key - first, 0, count);
        };
        const std::int64_t begin = from_first(plan.keys_passed_by(index + queries - 1));
        const std::int64_t end = std::max(begin, from_first(plan.keys_seen_by(index)));
        products.multiply_panel(results, scores + begin * kPanelRows, end - begin, from(begin),
                                plan.value_size);
        for (const auto& [key, keys_left] :
             {std::pair(std::int64_t{0}, begin), {end, count - end}}) {
          rows.multiply_visible(results, scores + key * kPanelRows, keys_left, from(key),
                                plan.value_size, first + key - plan.keys_seen_by(index),
                                plan.window);
        }
      });

  unpack_panel(buffer, layout.columns, results, plan.value_size);
  for (std::int64_t i = 0; i < queries; ++i) {
    float* result = buffer + i * layout.columns;
    if (totals[i] != 0) rows.scale(result, result, plan.value_size, 1 / totals[i]);
    write_floats(head.out.row(index + i), result, plan.value_size);
  }
}

void run_attention(const AttentionPlan& plan, const Context& context) {
  const bool few = plan.queries <= kFewQueries;
  const std::int64_t per_head = few ? plan.queries : ceil_div(plan.queries, kPanelRows);
  const std::int64_t pieces = plan.batch * plan.heads * per_head;
  // Counting a short cache as a full block keeps the number of threads, and so the memory, the same
  // at each step.
  const double work = static_cast<double>(plan.batch * plan.heads * plan.queries) *
                      std::max(plan.keys, kBlockKeys) * (plan.key_size + plan.value_size);
  const Workers workers(context, work, pieces, Layout(plan).size);
  workers.for_each(pieces, 1, [&](float* floats, std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      const std::int64_t entry = i / per_head / plan.heads;
      const std::int64_t own = i / per_head % plan.heads;
      const std::int64_t group = own / plan.heads_per_group;
      const Head head = {plan.out.at(entry, own),   plan.query.at(entry, own),
                         plan.key.at(entry, group), plan.value.at(entry, group),
                         plan.bias.at(entry, own),  plan.key_mask.row(entry)};
      if (few) {
        attend_one(plan, head, i % per_head, floats);
      } else {
        attend_panel(plan, head, i % per_head * kPanelRows, floats);
      }
    }
  });
}

}  // namespace
}  // namespace plait::cpu

template <>
void plait::detail::CpuBackend::run(const AttentionPlan& plan, const Launch& launch) {
  cpu::run_attention(plan, launch.context);
}
