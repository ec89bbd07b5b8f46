#include "core/src/io/convert/chunk_reader.h"

#include <plait/factories.h>

#include <algorithm>
#include <numeric>

#include "core/src/base/float_environment.h"

namespace plait::detail::conversion {
namespace {

// Blocks are expanded as a matrix: of enough rows for the threads, and no more, since each costs.
constexpr std::int64_t kMostRows = 64;

}  // namespace

ChunkReader::ChunkReader(const Input& input, const Step& step, std::int64_t working_bytes)
    : input_(input), item_(*step.item) {
  if (item_.blocks && step.action != Action::Copy) expanded_ = item_.blocks->block_format();
  const TensorSpec spec = expanded_ ? item_.spec : item_.stored_spec();
  if (step.scales != nullptr && spec.numel() > 0) scales_.emplace(input, item_, *step.scales);
  const std::int64_t own_bytes = element_size(spec.dtype) + (scales_ ? element_size(kFloat32) : 0);
  chunk_elements_ = std::min(input.chunk_elements(own_bytes + working_bytes), spec.numel());
  if (!expanded_) buffer_ = empty({chunk_elements_}, {.dtype = spec.dtype});
}

/// The range may start and end inside a block.
Tensor ChunkReader::expand(nn::WeightFormat format, std::int64_t first, std::int64_t end) const {
  const auto [values, bytes] = nn::block_size(format).value_or(nn::BlockSize{1, 1});
  const std::int64_t skipped = first / values;
  const std::int64_t count = (end + values - 1) / values - skipped;
  const std::int64_t rows = std::gcd(count, kMostRows);
  const Tensor blocks = empty({rows, count / rows * bytes}, {.dtype = kUInt8});
  input_.read(item_, skipped * bytes, blocks);
  const Tensor expanded = nn::Weight::from_blocks(blocks, format).dequantize();
  return expanded.view({-1}).narrow(0, first % values, end - first);
}

Tensor ChunkReader::read(std::int64_t first, std::int64_t end) const {
  if (expanded_) return expand(*expanded_, first, std::min(end, first + chunk_elements_));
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
