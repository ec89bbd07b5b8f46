#pragma once

#include <plait/nn/weight.h>

#include "core/src/quant/weight_view.h"

namespace plait::detail {

struct WeightState {
  /// Throws, in the name of `operation`, if the weight is undefined.
  static const WeightState& of(const char* operation, const nn::Weight& weight);

  nn::Weight share() const;
  WeightView view() const;

  nn::WeightFormat format = nn::WeightFormat::Dense;
  Dims sizes = {};
  /// Packed, it has a row for each panel.
  Tensor data = {};
  bool is_packed = false;
  /// For `Scaled`: row-major float32, with an entry for each `block`.
  Tensor scales = {};
  Tensor zero_points = {};
  Dims block = {};
};

/// `q4_0[576, 1536]`
std::string to_string(const WeightState& weight);

}  // namespace plait::detail
