#include "core/src/io/convert/chunk_reader.h"

#include <plait/factories.h>

#include <algorithm>

#include "core/src/base/float_environment.h"

namespace plait::detail::conversion {

ChunkReader::ChunkReader(const Input& input, const Step& step, std::int64_t working_bytes)
    : input_(input), item_(*step.item) {
  const TensorSpec& spec = item_.spec;
  if (step.scales != nullptr && spec.numel() > 0) scales_.emplace(input, item_, *step.scales);
  const std::int64_t own_bytes = element_size(spec.dtype) + (scales_ ? element_size(kFloat32) : 0);
  const std::int64_t chunk = input.chunk_elements(own_bytes + working_bytes);
  buffer_ = empty({std::min(chunk, spec.numel())}, {.dtype = spec.dtype});
}

Tensor ChunkReader::read(std::int64_t first, std::int64_t end) const {
  Tensor values = buffer_.slice(0, 0, end - first);
  input_.read(item_, first, values);
  if (scales_) {
    values = values.to(kFloat32);
    const DefaultFloatEnvironment environment;
    scales_->apply(first, values);
  }
  return values;
}

}  // namespace plait::detail::conversion
