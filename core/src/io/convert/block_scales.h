#pragma once

#include "core/src/io/convert/input.h"

namespace plait::detail::conversion {

/// The sizes of the blocks of `weight` that share an entry of `scales`, which a file leaves to be
/// worked out from the two shapes. Throws if there is no answer, or more than one.
Dims infer_block(const Item& weight, const Item& scales);

/// The scales of one float8 weight. `dequantize` would need whole blocks at a time, and refuses the
/// scale 0 that checkpoints give a block of zeros.
class BlockScales {
 public:
  BlockScales(const Input& input, const Item& weight, const Item& scales);

  /// Multiplies `values`, the weight's codes as float32 from element `first` on, by their scales.
  void apply(std::int64_t first, const Tensor& values) const;

 private:
  Dims sizes_;
  Dims block_;
  Tensor table_;  // float32, with an entry for each block
};

}  // namespace plait::detail::conversion
