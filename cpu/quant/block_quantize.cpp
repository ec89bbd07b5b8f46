#include "core/src/quant/block_quantize.h"

#include <algorithm>
#include <cmath>

#include "core/src/backend/backend.h"
#include "core/src/quant/formats/table.h"
#include "cpu/ops/floats.h"
#include "cpu/quant/scale_search.h"
#include "cpu/runtime/workers.h"

namespace plait::cpu {
namespace {

namespace formats = detail::formats;
using detail::Binary16;

// Values that a thread converts to float32 at a time.
constexpr std::int64_t kPiece = 2048;

/// The first value of the largest magnitude; NaN if any is not finite.
template <int kCount>
float extreme_of(const float* values) {
  using namespace scale_search;
  Lanes least = {};
  Lanes most = {};
  Lanes zeros = {};
  for (int i = 0; i < kCount; i += kLanes) {
    Lanes four;
    std::memcpy(&four, values + i, sizeof(four));
    least = min(least, four);
    most = max(most, four);
    zeros += four * 0;
  }
  if (std::isnan(zeros[0] + zeros[1] + zeros[2] + zeros[3])) return NAN;
  const float low = std::min({least[0], least[1], least[2], least[3]});
  const float high = std::max({most[0], most[1], most[2], most[3]});
  if (high != -low) return std::copysign(std::max(high, -low), high + low);
  return *std::find_if(values, values + kCount, [&](float x) { return std::abs(x) == high; });
}

/// 0 for a scale so small that it has none, which is also 0 as a float16.
float inverse_of(float scale) { return std::isinf(1 / scale) ? 0 : 1 / scale; }

// The scales and roundings of these two are part of the formats as other programs write them.

void choose(BlockFields<formats::Q8_0>& fields, const float* values, float extreme) {
  constexpr float kUnderHalf = 0x1.fffffep-2F;  // with 0.5, the sum for this very value would be 1
  const float scale = std::abs(extreme) / 127;
  const float inverse = inverse_of(scale);
  fields.scale = detail::narrow<Binary16>(scale);
  for (int i = 0; i < formats::Q8_0::kValues; ++i) {
    const float level = values[i] * inverse;
    fields.codes[i] = static_cast<std::int8_t>(level + std::copysign(kUnderHalf, level));
  }
}

void choose(BlockFields<formats::Q4_0>& fields, const float* values, float extreme) {
  const float scale = extreme / -8;
  const float inverse = inverse_of(scale);
  fields.scale = detail::narrow<Binary16>(scale);
  for (int i = 0; i < formats::Q4_0::kValues; ++i) {
    const auto level = static_cast<std::int16_t>(values[i] * inverse + 8.5F);
    fields.codes[i] = static_cast<std::int8_t>(std::min<std::int16_t>(level, 15) - 8);
  }
}

template <class Format>
void choose(BlockFields<Format>& fields, const float* values, float /*extreme*/) {
  scale_search::choose(fields, values);
}

/// Returns whether the block can hold the values.
template <class Format>
bool quantize_block(std::byte* out, const float* values) {
  const float extreme = extreme_of<Format::kValues>(values);
  if (std::isnan(extreme)) return false;
  BlockFields<Format> fields;
  choose(fields, values, extreme);
  fields.write(out);
  return std::max(fields.scale & Binary16::kMagnitude, fields.min & Binary16::kMagnitude) <=
         Binary16::kMaxFinite;
}

template <class Format>
void quantize(const detail::BlockQuantizePlan& plan, const Context& context) {
  constexpr std::int64_t kAtOnce = kPiece / Format::kValues;
  constexpr double kWork = Format::kValues * (Format::kValues > Format::kGroup ? 128 : 8);
  const std::int64_t blocks = plan.rows.numel * plan.blocks_in_row;
  const Workers workers(context, kWork * static_cast<double>(blocks), ceil_div(blocks, kAtOnce),
                        kPiece);
  workers.for_each(blocks, 8 * kAtOnce, [&](float* buffer, std::int64_t at, std::int64_t end) {
    while (at < end) {
      const std::int64_t row = at / plan.blocks_in_row;
      const std::int64_t first = at % plan.blocks_in_row;
      const std::int64_t count = std::min({kAtOnce, plan.blocks_in_row - first, end - at});
      const float* const values = floats_of(plan.rows.row(1, row).from(first * Format::kValues),
                                            count * Format::kValues, buffer);
      std::byte* const out = plan.rows.row(0, row).data + first * Format::kBytes;
      for (std::int64_t i = 0; i < count; ++i, ++at) {
        if (quantize_block<Format>(out + i * Format::kBytes, values + i * Format::kValues))
          continue;
        std::int64_t known = plan.first_refused;
        while (at < known && !plan.first_refused.compare_exchange_weak(known, at)) {
        }
        return;
      }
    }
  });
}

}  // namespace
}  // namespace plait::cpu

template <>
void plait::detail::CpuBackend::run(const BlockQuantizePlan& plan, const Launch& launch) {
  using enum nn::WeightFormat;
  const auto quantize = plan.format == Q8_0   ? cpu::quantize<formats::Q8_0>
                        : plan.format == Q4_0 ? cpu::quantize<formats::Q4_0>
                        : plan.format == Q4_K ? cpu::quantize<formats::Q4_K>
                                              : cpu::quantize<formats::Q6_K>;
  quantize(plan, launch.context);
}
