#include "core/src/io/convert/block_quantizer.h"

#include <algorithm>

#include "core/src/base/message.h"
#include "core/src/io/convert/chunk_reader.h"

namespace plait::detail::conversion {
namespace {

// For each element, beside the element as it was read: it as float32, its code, the code's value.
constexpr std::int64_t kWorkingBytes = 4 + 1 + 4;

nn::Weight quantize(const Step& step, const Tensor& values) try {
  return nn::Weight::quantize(values, step.format);
} catch (const Error& error) {
  if (error.code() == ErrorCode::OutOfMemory) throw;
  fail(error.code(), "convert", quote(step.item->name),
       " holds NaN, infinity or a value too large for ", step.format,
       "; leave it alone with --keep");
}

}  // namespace

// No block depends on another, so a chunk need not be whole rows.
QuantizationError write_blocks(const Input& input, const Step& step, Output& output,
                               const std::function<void(std::int64_t)>& advance) {
  const ChunkReader reader(input, step, kWorkingBytes);
  const std::int64_t numel = step.item->spec.numel();
  const std::int64_t block = nn::block_size(step.format).value_or(nn::BlockSize{1, 1}).values;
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
