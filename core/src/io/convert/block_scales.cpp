#include "core/src/io/convert/block_scales.h"

#include <plait/factories.h>
#include <plait/quantize.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/src/base/message.h"
#include "core/src/base/rounding.h"
#include "core/src/io/convert/scale_names.h"

namespace plait::detail::conversion {
namespace {

// The side of a block in DeepSeek-V3's scheme, which transformers and vLLM take by default.
constexpr std::int64_t kUsualBlock = 128;

[[noreturn]] void refuse(const Item& scales, const std::string& why) {
  throw ScaleFault{join_text("the scales ", quote(scales.name), " ", why)};
}

Dims infer_block(const Item& weight, const Item& scales) {
  if (!is_floating_type(scales.spec.dtype)) {
    refuse(scales,
           "have the dtype " +
               (scales.foreign != nullptr ? scales.foreign->dtype : to_string(scales.spec.dtype)) +
               ", which plait cannot apply");
  }
  const Dims& sizes = weight.spec.sizes;
  if (scales.spec.numel() == 1 || weight.spec.numel() == 0) return sizes;
  const Dims& counts = scales.spec.sizes;
  const std::string shapes = join_text("are ", counts, " for a weight of ", sizes);

  // Blocks divide the weight evenly, or are powers of two and cut short at its far edges. Scales
  // with fewer axes belong to its first ones, an entry to an index.
  Dims even = sizes;
  Dims ragged = sizes;
  bool even_fits = counts.size() <= sizes.size() && scales.spec.numel() > 0;
  bool ragged_fits = even_fits;
  bool is_usual = true;
  for (std::size_t axis = 0; axis < counts.size() && (even_fits || ragged_fits); ++axis) {
    const std::int64_t size = sizes[axis];
    const std::int64_t count = counts[axis];
    if (count == 1) continue;
    even[axis] = ceil_div(size, count);
    ragged[axis] = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(even[axis]));
    const bool may_fit = counts.size() == sizes.size() || count == size;
    even_fits &= may_fit && size % count == 0;
    ragged_fits &= may_fit && ceil_div(size, ragged[axis]) == count;
    is_usual &= count == size || ragged[axis] == kUsualBlock;
  }
  if (!even_fits && !ragged_fits) refuse(scales, shapes + ", which no blocks fit");
  if (even_fits && ragged_fits && even != ragged && !is_usual) {
    refuse(scales, join_text(shapes, ", which fits blocks of both ", even, " and ", ragged));
  }
  return ragged_fits ? ragged : even;
}

Dims with_an_axis(const Dims& sizes) { return sizes.empty() ? Dims{1} : sizes; }

}  // namespace

ScaleTable read_scales(const Input& input, const Item& weight, const Item& scales) {
  const Dims block = with_an_axis(infer_block(weight, scales));
  if (weight.spec.numel() == 0) return {block, {}};
  const Tensor stored = empty(scales.spec.sizes, {.dtype = scales.spec.dtype});
  input.read(scales, 0, stored);
  const Tensor table = stored.to(kFloat32).view(
      Granularity::per_block(block).scale_sizes(with_an_axis(weight.spec.sizes)));
  const float* entries = table.data_ptr<float>();
  if (!std::all_of(entries, entries + table.numel(), [](float x) { return std::isfinite(x); })) {
    refuse(scales, "hold NaN or infinity");
  }
  return {block, table};
}

BlockScales::BlockScales(const Input& input, const Item& weight, const Item& scales)
    : sizes_(with_an_axis(weight.spec.sizes)), table_(read_scales(input, weight, scales)) {}

void BlockScales::apply(std::int64_t first, const Tensor& values) const {
  const Dims strides = table_.entries.strides();
  const std::int64_t columns = sizes_.back();
  float* value = values.mutable_data_ptr<float>();
  float* const end = value + values.numel();
  for (std::int64_t row = first / columns, column = first % columns; value < end; ++row) {
    const float* scale = table_.entries.data_ptr<float>() + column / table_.block.back();
    std::int64_t rest = row;
    for (std::size_t axis = sizes_.size() - 1; axis-- > 0; rest /= sizes_[axis]) {
      scale += rest % sizes_[axis] / table_.block[axis] * strides[axis];
    }
    float* const row_end = value + std::min(columns - column, end - value);
    for (std::int64_t run = table_.block.back() - column % table_.block.back(); value < row_end;
         ++scale) {
      const float factor = *scale;
      for (float* const stop = value + std::min(run, row_end - value); value < stop; ++value) {
        *value *= factor;
      }
      run = table_.block.back();
    }
    column = 0;
  }
}

}  // namespace plait::detail::conversion
