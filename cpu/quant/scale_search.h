#pragma once

// The scales of a K format, for the least squared error.
//
// 1. Each group gets the line through its codes that fits best, of several ways to round them:
//    clipping a little, or a grid that happens to lie near the values, often beats the plain range.
// 2. The block's float16 units are the least with which every group reaches the ends of its line.
// 3. Each group tries the integer scales and mins beside those ends, as they will be read back.

#include <cmath>

#include "cpu/quant/block_fields.h"

namespace plait::cpu::scale_search {

/// A number for each of four groups. With no sum across lanes, every machine gets the same bits.
using Lanes = float __attribute__((vector_size(16)));
inline constexpr int kLanes = 4;

inline Lanes min(Lanes a, Lanes b) { return a < b ? a : b; }
inline Lanes max(Lanes a, Lanes b) { return a > b ? a : b; }

/// The integers that a field holds.
struct Range {
  constexpr explicit Range(detail::Field field)
      : lowest(static_cast<float>(-field.zero)),
        highest(static_cast<float>((1 << (field.low.count + field.high.count)) - 1) + lowest) {}

  constexpr float farthest() const { return -lowest > highest ? lowest : highest; }

  /// NaN, which is 0 over a unit of 0, gives the lowest.
  Lanes nearest(Lanes x) const {
    constexpr float kRounder = 0x1.8p23F;  // its last place is 1
    return min(max(x, Lanes{} + lowest), Lanes{} + highest) + kRounder - kRounder;
  }

  float lowest, highest;
};

inline float value_of(std::uint16_t half) { return detail::widen<float, detail::Binary16>(half); }

/// The float16 that gives `extent` at the integer `top`, or within `slack` past it. Small weights
/// have subnormal units, of which the nearest may fall far short.
inline std::uint16_t unit_for(float extent, float top, float slack) {
  const std::uint16_t nearest = detail::narrow<detail::Binary16>(extent / top);
  const bool is_short = std::abs(value_of(nearest)) * (std::abs(top) + slack) < std::abs(extent);
  return static_cast<std::uint16_t>(nearest + (is_short ? 1 : 0));
}

/// Four groups, each with a line from `start`, at code 0, to `end`, at the farthest code.
template <class Format>
struct Groups {
  static constexpr bool kHasMin = Format::kMinAt != detail::kAbsent;
  static constexpr Range kCodes{Format::code(0)};
  static constexpr Range kScales{Format::group_scale(0)};
  static constexpr Range kMins{Format::group_min(0)};

  /// The line spans the values.
  void load(const float* values) {
    for (int i = 0; i < Format::kGroup; ++i) {
      const float* const at = values + i;
      x[i] = Lanes{at[0], at[Format::kGroup], at[2 * Format::kGroup], at[3 * Format::kGroup]};
      start = i == 0 ? x[0] : min(start, x[i]);
      end = i == 0 ? x[0] : max(end, x[i]);
    }
    if (kHasMin) return;
    end = -start > end ? start : end;
    start = Lanes{};
  }

  /// The starts of a block share the sign of its unit.
  void fit(bool starts_are_positive) {
    // How many codes the two extremes are moved along before rounding. Twice as many trials lower
    // the error by under half a percent.
    constexpr int kStarts = kHasMin ? 3 : 1;
    constexpr int kEnds = kHasMin ? 6 : 16;
    const auto start_shift = [](int i) { return kHasMin ? 0.3F * static_cast<float>(i - 1) : 0; };
    const auto end_shift = [](int i) {
      return kHasMin ? 0.35F * static_cast<float>(i - 3) : 0.5F * static_cast<float>(i - 1);
    };
    constexpr float kAboveNoise = 1.000001F;

    const auto allowed = [&](Lanes offset) {
      return !kHasMin ? Lanes{} : starts_are_positive ? max(offset, Lanes{}) : min(offset, Lanes{});
    };
    const Lanes low = start = allowed(start);
    const Lanes span = end - low;
    Lanes sum = {};
    for (const Lanes value : x) sum += value;
    Lanes best = {};
    for (int trial = 0; trial < kStarts * kEnds; ++trial) {
      const float first_code = start_shift(trial / kEnds);
      const Lanes inverse = (kCodes.farthest() + end_shift(trial % kEnds) - first_code) / span;
      Lanes codes = {};
      Lanes squares = {};
      Lanes products = {};
      for (const Lanes value : x) {
        const Lanes code =
            kCodes.nearest(kHasMin ? (value - low) * inverse + first_code : value * inverse);
        codes += code;
        squares += code * code;
        products += code * value;
      }
      const Lanes offset = allowed((squares * sum - codes * products) /
                                   (float{Format::kGroup} * squares - codes * codes));
      const Lanes step = (products - offset * codes) / squares;
      const Lanes explained = step * products + offset * sum;  // of the values' sum of squares
      const auto wins = explained > best * kAboveNoise;
      best = wins ? explained : best;
      start = wins ? offset : start;
      end = wins ? offset + step * kCodes.farthest() : end;
    }
  }

  /// The min whose offset is next below the start, or so many `higher`.
  Lanes min_below(float unit, int higher = 0) const {
    return kMins.nearest(start / unit +
                         (static_cast<float>(higher) - 0.5F) * std::copysign(1.0F, unit));
  }

  Lanes step_from(Lanes offset) const { return (end - offset) / kCodes.farthest(); }

  Lanes error(Lanes step, Lanes offset) const {
    const Lanes inverse = 1 / step;
    Lanes sum = {};
    for (const Lanes value : x) {
      const Lanes rest = kHasMin ? value - offset : value;
      const Lanes miss = rest - kCodes.nearest(rest * inverse) * step;
      sum += miss * miss;
    }
    return sum;
  }

  /// Fills in the fields of these groups, of which the first has the number `first`.
  void round(BlockFields<Format>& fields, int first, float unit, float min_unit) const {
    Lanes best = Lanes{} + HUGE_VALF;
    Lanes best_scale = {};
    Lanes best_min = {};
    for (int higher = 0; higher <= (kHasMin ? 1 : 0); ++higher) {
      const Lanes group_min = min_below(min_unit, higher);
      const Lanes offset = group_min * min_unit;
      for (const float beside : {0.0F, -1.0F, 1.0F}) {
        const Lanes scale = kScales.nearest(step_from(offset) / unit + beside);
        const Lanes found = error(scale * unit, offset);
        best_scale = found < best ? scale : best_scale;
        best_min = found < best ? group_min : best_min;
        best = min(found, best);
      }
    }
    for (int lane = 0; lane < kLanes; ++lane) {
      fields.group_scales[first + lane] = static_cast<int>(best_scale[lane]);
      fields.group_mins[first + lane] = static_cast<int>(best_min[lane]);
    }
    const Lanes inverse = 1 / (best_scale * unit);
    for (int i = 0; i < Format::kGroup; ++i) {
      const Lanes codes = kCodes.nearest((x[i] - best_min * min_unit) * inverse);
      for (int lane = 0; lane < kLanes; ++lane) {
        fields.codes[(first + lane) * Format::kGroup + i] = static_cast<std::int8_t>(codes[lane]);
      }
    }
  }

  Lanes x[Format::kGroup];
  Lanes start, end;
};

/// The values are finite.
template <class Format>
void choose(BlockFields<Format>& fields, const float* values) {
  using Four = Groups<Format>;
  constexpr int kFours = BlockFields<Format>::kGroups / kLanes;
  Four all[kFours];
  bool is_positive = true;
  for (int i = 0; i < kFours; ++i) {
    all[i].load(values + std::ptrdiff_t{i} * kLanes * Format::kGroup);
    for (int lane = 0; lane < kLanes; ++lane) is_positive &= all[i].start[lane] > 0;
  }
  for (Four& four : all) four.fit(is_positive);

  const auto farthest = [&](const auto& of) {
    float found = 0;
    for (const Four& four : all) {
      const Lanes each = of(four);
      for (int lane = 0; lane < kLanes; ++lane) {
        if (std::abs(each[lane]) > std::abs(found)) found = each[lane];
      }
    }
    return found;
  };
  if constexpr (Four::kHasMin) {
    const float offset = farthest([](const Four& four) { return four.start; });
    fields.min = unit_for(offset * Format::kMinSign, Four::kMins.highest, 0);
  }
  const float min_unit = value_of(fields.min) * Format::kMinSign;
  const float step = farthest(
      [&](const Four& four) { return four.step_from(four.min_below(min_unit) * min_unit); });
  // For values on a grid, the unit's rounding is all the error, so take the better of two.
  const auto miss = [&](float top) {
    return std::abs(value_of(unit_for(step, top, 0.5F)) * top - step);
  };
  const float last = Four::kScales.farthest();
  const float next = last - std::copysign(1.0F, last);
  fields.scale = unit_for(step, miss(next) < miss(last) ? next : last, 0.5F);
  for (int i = 0; i < kFours; ++i)
    all[i].round(fields, i * kLanes, value_of(fields.scale), min_unit);
}

}  // namespace plait::cpu::scale_search
