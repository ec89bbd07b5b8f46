// Running sums, and the positions that a mask marks.

#include <algorithm>
#include <cstring>

#include "core/src/backend/backend.h"
#include "core/src/ops/plan.h"
#include "cpu/runtime/workers.h"

namespace plait::cpu {
namespace {

using detail::ScanPlan;

// Columns whose sums stay in the first-level cache.
constexpr std::int64_t kStrip = 1024;

/// Four terms are summed apart from the total, so that only every fourth step waits for the last.
template <class Sum, class T>
void scan_row(T* out, const T* x, std::int64_t length) {
  Sum total = 0;
  std::int64_t i = 0;
  for (; i + 4 <= length; i += 4) {
    Sum own[4] = {x[i]};
    for (int k = 1; k < 4; ++k) own[k] = own[k - 1] + x[i + k];
    for (int k = 0; k < 4; ++k) out[i + k] = static_cast<T>(total + own[k]);
    total += own[3];
  }
  for (; i < length; ++i) out[i] = static_cast<T>(total += x[i]);
}

template <class Sum, class T>
void scan(const ScanPlan& plan, const Context& context) {
  const std::int64_t strips = ceil_div(plan.inner, kStrip);
  const std::int64_t elements = plan.length * std::min(plan.inner, kStrip);
  for_each_row(
      context, plan.outer * strips, elements, 0, [&](float*, std::int64_t begin, std::int64_t end) {
        for (std::int64_t task = begin; task < end; ++task) {
          const std::int64_t first =
              task / strips * plan.length * plan.inner + task % strips * kStrip;
          T* const out = reinterpret_cast<T*>(plan.out) + first;
          const T* const x = reinterpret_cast<const T*>(plan.x) + first;
          if (plan.inner == 1) {
            scan_row<Sum>(out, x, plan.length);
            continue;
          }
          const std::int64_t columns = std::min(kStrip, plan.inner - task % strips * kStrip);
          Sum totals[kStrip];
          std::fill_n(totals, columns, 0);
          for (std::int64_t at = 0; at < plan.length * plan.inner; at += plan.inner) {
            for (std::int64_t i = 0; i < columns; ++i) totals[i] += x[at + i];
            for (std::int64_t i = 0; i < columns; ++i) out[at + i] = static_cast<T>(totals[i]);
          }
        }
      });
}

}  // namespace
}  // namespace plait::cpu

template <>
void plait::detail::CpuBackend::run(const ScanPlan& plan, const Launch& launch) {
  if (plan.type == kFloat32) return cpu::scan<double, float>(plan, launch.context);
  if (plan.type == kFloat64) return cpu::scan<double, double>(plan, launch.context);
  cpu::scan<std::uint64_t, std::uint64_t>(plan, launch.context);
}

/// Every position is written, and kept if it is marked: a branch would often be mispredicted.
template <>
void plait::detail::CpuBackend::run(const PositionsPlan& plan, const Launch& /*launch*/) {
  constexpr std::int64_t kGroup = 16;
  const auto [positions, count, mask, length] = plan;
  std::int64_t found = 0;
  std::int64_t i = 0;
  for (; i + kGroup <= length && found + kGroup <= count; i += kGroup) {
    std::uint64_t words[2];
    std::memcpy(words, mask + i, kGroup);
    if ((words[0] | words[1]) == 0) continue;
    for (std::int64_t k = 0; k < kGroup; ++k) {
      positions[found] = i + k;
      found += mask[i + k] != 0 ? 1 : 0;
    }
  }
  for (; i < length && found < count; ++i) {
    if (mask[i] != 0) positions[found++] = i;
  }
}
