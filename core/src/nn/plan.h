#pragma once

#include <plait/attributes.h>

#include <cstdint>

#include "core/src/backend/rows.h"
#include "core/src/ops/table.h"
#include "core/src/quant/weight_view.h"

namespace plait::detail {

struct NormalizePlan {
  Normalization op;
  /// The output and `x`, which may be the output.
  RowLoop<2> rows;
  std::int64_t length;
  double eps;
  Row weight;
  Row bias;
};

/// Along each row, an output is a weighted sum of some inputs, or the largest of them.
struct ResamplePlan {
  /// float32 or float64.
  ScalarType type;
  /// The output, and `x`, which leads.
  RowLoop<2> rows;
  std::int64_t outputs, inputs, taps;
  /// Output i has the taps from `starts[i]` up to `starts[i + 1]`.
  const std::int64_t* starts;
  /// For each tap, its input and its weight, of `type`.
  const std::int64_t* sources;
  bool takes_largest;
  const void* weights;
  /// Added to each sum.
  double offset;
};

struct RopePlan {
  /// The output, `x`, which may be the output, and the positions. Those lead, so that rows which
  /// can share their sines come one after another.
  RowLoop<3> rows;
  std::int64_t pairs;
  double theta;
  bool interleaved;
  /// float32; its data may be null.
  Row divisors;
  double magnitude;

  PLAIT_HOST_DEVICE double divided(double angle, std::int64_t pair) const {
    if (divisors.data == nullptr) return angle;
    return angle / static_cast<double>(*reinterpret_cast<const float*>(divisors.from(pair).data));
  }
};

struct EmbeddingPlan {
  /// The output and the ids, which are rows of the table if the backend `can_wait`.
  RowLoop<2> rows;
  std::int64_t length;
  WeightView table;
  std::int64_t table_rows;
};

/// A matrix for each head of each entry of a batch.
struct Heads {
  Matrix first;
  std::int64_t batch_stride;
  std::int64_t head_stride;

  PLAIT_HOST_DEVICE Matrix at(std::int64_t entry, std::int64_t head) const {
    Matrix found = first;
    found.first.data += entry * batch_stride + head * head_stride;
    return found;
  }
};

struct AttentionPlan {
  Heads out, query, key, value;
  /// A row for each query; its data may be null.
  Heads bias;
  /// A row for each entry of the batch.
  Matrix key_mask;
  std::int64_t batch, heads, heads_per_group;
  /// T and S. There may be no keys.
  std::int64_t queries, keys;
  std::int64_t key_size, value_size;
  /// If `softcap` is not 0, a score is `softcap * tanh(scale * product)`.
  float scale, softcap;
  bool causal;
  /// How many keys a query sees at most.
  std::int64_t window;

  /// How many of the first keys the causal mask leaves to a query.
  PLAIT_HOST_DEVICE std::int64_t keys_seen_by(std::int64_t query_index) const {
    return causal ? keys - queries + query_index + 1 : keys;
  }
  /// Of those, how many lie before its window. It may be negative.
  PLAIT_HOST_DEVICE std::int64_t keys_passed_by(std::int64_t query_index) const {
    return keys_seen_by(query_index) - window;
  }
};

}  // namespace plait::detail
