#pragma once

#include <optional>

#include "core/src/io/convert/block_scales.h"
#include "core/src/io/convert/plan.h"

namespace plait::detail::conversion {

/// The values of one step's tensor, a chunk at a time.
class ChunkReader {
 public:
  /// The caller's own buffers take `working_bytes` for each element.
  ChunkReader(const Input& input, const Step& step, std::int64_t working_bytes);

  std::int64_t chunk_elements() const { return chunk_elements_; }

  /// The elements from `first` to `end`, or a chunk of them, valid until the next call. They are
  /// float32 if scales were applied or blocks expanded, and otherwise as stored.
  Tensor read(std::int64_t first, std::int64_t end) const;

 private:
  Tensor expand(nn::WeightFormat format, std::int64_t first, std::int64_t end) const;

  const Input& input_;
  const Item& item_;
  std::optional<BlockScales> scales_;
  std::optional<nn::WeightFormat> expanded_;  // the format of the blocks, unless they are copied
  std::int64_t chunk_elements_;
  Tensor buffer_;
};

}  // namespace plait::detail::conversion
