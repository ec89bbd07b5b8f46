#include "core/src/io/convert/block_quantizer.h"

#include <algorithm>

#include "core/src/base/message.h"
#include "core/src/io/convert/chunk_reader.h"

namespace plait::detail::conversion {
namespace {

using nn::WeightFormat;

constexpr BlockTarget kTargets[] = {{WeightFormat::Q8_0, WeightFormat::Q8_0, 7},
                                    {WeightFormat::Q4_0, WeightFormat::Q4_0, 2},
                                    {WeightFormat::Q4_K, WeightFormat::Q4_0, 14},
                                    {WeightFormat::Q6_K, WeightFormat::Q8_0, 18}};

// For each element, beside the element as it was read: it as float32, its code, the code's value.
constexpr std::int64_t kWorkingBytes = 4 + 1 + 4;

std::int64_t block_values(WeightFormat format) {
  return nn::block_size(format).value_or(nn::BlockSize{1, 1}).values;
}

nn::Weight quantize(const Step& step, const Tensor& values) try {
  return nn::Weight::quantize(values, step.format);
} catch (const Error& error) {
  if (error.code() == ErrorCode::OutOfMemory) throw;
  fail(error.code(), "convert", quote(step.item->name),
       " holds NaN, infinity or a value too large for ", step.format,
       "; leave it alone with --keep");
}

}  // namespace

const BlockTarget& find_target(WeightFormat format) {
  for (const BlockTarget& target : kTargets) {
    if (target.format == format) return target;
  }
  fail(ErrorCode::Unsupported, "convert", "--weights cannot write ", format,
       "; use q8_0, q4_0, q4_k or q6_k");
}

std::optional<WeightFormat> fitting_format(WeightFormat wanted, std::int64_t row) {
  for (const WeightFormat format : {wanted, find_target(wanted).fallback}) {
    if (row % block_values(format) == 0) return format;
  }
  return std::nullopt;
}

// No block depends on another, so a chunk need not be whole rows.
QuantizationError write_blocks(const Input& input, const Step& step, Output& output,
                               const std::function<void(std::int64_t)>& advance) {
  const ChunkReader reader(input, step, kWorkingBytes);
  const std::int64_t numel = step.item->spec.numel();
  const std::int64_t block = block_values(step.format);
  const std::int64_t chunk = reader.chunk_elements() / block * block;
  QuantizationError error;
  for (std::int64_t first = 0; first < numel; first += chunk) {
    const Tensor values = reader.read(first, std::min(first + chunk, numel)).to(kFloat32);
    const nn::Weight blocks = quantize(step, values.view({-1, block}));
    output.append(step.item->name, blocks.data());
    error.add(measure(values, blocks.dequantize()));
    advance(values.numel());
  }
  return error;
}

}  // namespace plait::detail::conversion
