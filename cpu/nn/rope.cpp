#include <algorithm>
#include <cmath>
#include <optional>

#include "core/src/backend/backend.h"
#include "core/src/nn/plan.h"
#include "cpu/ops/floats.h"
#include "cpu/runtime/workers.h"

namespace plait::cpu {
namespace {

using detail::RopePlan;

// Pairs that are rotated at a time. Their values, cosines and sines stay in the first-level cache.
constexpr std::int64_t kPiece = 1024;

/// In float64, since a float32 angle is off by a thousandth of a radian after 10,000 positions.
void find_angles(const RopePlan& plan, std::int64_t position, std::int64_t first,
                 std::int64_t count, float* cosines, float* sines) {
  const double ratio = std::pow(plan.theta, -1 / static_cast<double>(plan.pairs));
  double angle = static_cast<double>(position) * std::pow(ratio, static_cast<double>(first));
  for (std::int64_t i = 0; i < count; ++i, angle *= ratio) {
    const double turn = plan.divided(angle, first + i);
    cosines[i] = static_cast<float>(plan.magnitude * std::cos(turn));
    sines[i] = static_cast<float>(plan.magnitude * std::sin(turn));
  }
}

/// The pairs from `first` on, in the rows from `begin` to `end`.
void rotate(const RopePlan& plan, std::int64_t first, std::int64_t begin, std::int64_t end,
            float* values) {
  const std::int64_t count = std::min(kPiece, plan.pairs - first);
  float* const cosines = values + 2 * count;
  float* const sines = cosines + count;
  const auto rotate_pair = [&](std::int64_t pair, float& a, float& b) {
    const float old_a = a;
    a = a * cosines[pair] - b * sines[pair];
    b = b * cosines[pair] + old_a * sines[pair];
  };
  // `values` is one run of a row, or one from each of its halves.
  const std::int64_t start = plan.interleaved ? 2 * first : first;
  const std::int64_t run = plan.interleaved || count == plan.pairs ? 2 * count : count;
  const auto for_each_run = [&](const Row& row, const auto& move) {
    move(row.from(start), values);
    if (run == count) move(row.from(start + plan.pairs), values + count);
  };
  std::optional<std::int64_t> found_for;
  for (std::int64_t i = begin; i < end; ++i) {
    const std::int64_t position = plan.rows.row(2, i).integer();
    if (found_for != position) {
      find_angles(plan, found_for.emplace(position), first, count, cosines, sines);
    }
    for_each_run(plan.rows.row(1, i), [&](const Row& x, float* to) { read_floats(to, x, run); });
    if (plan.interleaved) {
      for (std::int64_t k = 0; k < count; ++k) rotate_pair(k, values[2 * k], values[2 * k + 1]);
    } else {
      for (std::int64_t k = 0; k < count; ++k) rotate_pair(k, values[k], values[count + k]);
    }
    for_each_run(plan.rows.row(0, i),
                 [&](const Row& out, float* from) { write_floats(out, from, run); });
  }
}

}  // namespace
}  // namespace plait::cpu

template <>
void plait::detail::CpuBackend::run(const RopePlan& plan, const Launch& launch) {
  cpu::for_each_row(launch.context, plan.rows.numel, 2 * plan.pairs,
                    4 * std::min(plan.pairs, cpu::kPiece),
                    [&](float* floats, std::int64_t begin, std::int64_t end) {
                      for (std::int64_t first = 0; first < plan.pairs; first += cpu::kPiece) {
                        cpu::rotate(plan, first, begin, end, floats);
                      }
                    });
}
