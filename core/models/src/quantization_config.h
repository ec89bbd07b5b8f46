#pragma once

#include "settings.h"

namespace plait::models {

/// Refuses a `quantization_config` unless each weight is then its codes times its scales, as
/// `SafetensorsFile::weight` gives it. Activations are never rounded to the weights' dtype.
void check_quantization_config(const Settings& config);

}  // namespace plait::models
