#pragma once

#include "core/src/io/convert/input.h"

namespace plait::detail::conversion {

struct ScaleTable {
  /// The sizes of the blocks of a weight that share an entry.
  Dims block;
  /// float32, with an axis for each of the weight's.
  Tensor entries;
};

/// A file leaves the blocks to be worked out from the two shapes. Throws a `ScaleFault` if there is
/// no answer, or more than one, or if a scale is not finite.
ScaleTable read_scales(const Input& input, const Item& weight, const Item& scales);

/// The scales of one float8 weight. `dequantize` would need whole blocks at a time, and refuses the
/// scale 0 that checkpoints give a block of zeros.
class BlockScales {
 public:
  BlockScales(const Input& input, const Item& weight, const Item& scales);

  /// Multiplies `values`, the weight's codes as float32 from element `first` on, by their scales.
  void apply(std::int64_t first, const Tensor& values) const;

 private:
  Dims sizes_;
  ScaleTable table_;
};

}  // namespace plait::detail::conversion
