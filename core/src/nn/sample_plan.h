#pragma once

#include <plait/attributes.h>

#include <cfloat>
#include <cstdint>

#include "core/src/backend/rows.h"
#include "core/src/ops/math/arithmetic.h"

namespace plait::detail {

/// A token's score and id in one number. A higher score has a higher rank, and NaN the highest;
/// among equals the lower id has.
using Rank = std::uint64_t;

PLAIT_HOST_DEVICE inline Rank rank_of(float score, std::int64_t id) {
  const auto key = static_cast<std::uint32_t>(math::sort_key(score)) ^ 1U << 31;
  return Rank{key} << 32 | ~static_cast<std::uint32_t>(id);
}

PLAIT_HOST_DEVICE inline std::int64_t id_of(Rank rank) { return ~static_cast<std::uint32_t>(rank); }

PLAIT_HOST_DEVICE inline float score_of(Rank rank) {
  const auto key = static_cast<std::int32_t>(rank >> 32 ^ 1U << 31);
  return key < 0 ? -__builtin_bit_cast(float, -key) : __builtin_bit_cast(float, key);
}

struct SamplePlan {
  enum Operand : std::uint8_t { kLogits, kOut, kDraws, kHistory };

  /// There may be no history. Without draws, the output is the probabilities.
  RowLoop<4> rows;
  std::int64_t length;
  /// A token weighs `exp((score - highest) * coldness)`. If it is 0, only the first one counts.
  float coldness;
  /// 0, or below `length`.
  std::int64_t top_k;
  double top_p;
  float min_p;
  double repetition, presence, frequency;

  PLAIT_HOST_DEVICE bool has_history() const { return rows.data[kHistory] != nullptr; }
  PLAIT_HOST_DEVICE bool has_draws() const { return rows.data[kDraws] != nullptr; }

  PLAIT_HOST_DEVICE static std::int32_t& entry(const Row& history, std::int64_t id) {
    return *reinterpret_cast<std::int32_t*>(history.from(id).data);
  }

  PLAIT_HOST_DEVICE float penalized(float logit, std::int32_t entry) const {
    if (entry <= 0 || !std::isfinite(logit)) return logit;
    const double score = (logit < 0 ? logit * repetition : logit / repetition) -
                         (entry > 1 ? presence + frequency * (entry - 1) : 0);
    return static_cast<float>(std::fmax(std::fmin(score, double{FLT_MAX}), double{-FLT_MAX}));
  }

  PLAIT_HOST_DEVICE double draw(std::int64_t row) const {
    return std::fmin(*reinterpret_cast<const double*>(rows.row(kDraws, row).data), 1.0);
  }

  /// `id` may be -1.
  PLAIT_HOST_DEVICE void choose(std::int64_t row, std::int64_t id) const {
    *reinterpret_cast<std::int64_t*>(rows.row(kOut, row).data) = id;
    if (id < 0 || !has_history()) return;
    std::int32_t& count = entry(rows.row(kHistory, row), id);
    if (count < INT32_MAX) count = count > 0 ? count + 1 : 2;
  }
};

}  // namespace plait::detail
