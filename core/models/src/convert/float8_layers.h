#pragma once

// Which matrices transformers multiplies by their scales, and the config that tells it to. It does
// so only in modules of the class Linear, and takes the codes of any other for values.

#include <plait/io/convert.h>
#include <plait/io/values.h>

#include "settings.h"

namespace plait::models {

/// Refuses a dtype, or a family of models, that transformers is not known to read with scales.
void check_takes_scales(const Settings& config, const io::ConvertOptions& options);

/// Whether it is a matrix that must stay as it is, in such a family.
bool must_stay_wide(const io::ValueEntry& entry);

/// The JSON text of the `quantization_config` for these converted tensors.
std::string describe_scales(const std::vector<io::ValueEntry>& entries, const Granularity& scale);

}  // namespace plait::models
