#pragma once

// Rotary position embeddings, and their scalings for a longer context.

#include "decoder/description.h"

namespace plait::models {

/// `rope_scaling`, or else `rope_parameters`, which took its place.
Settings rope_section(const Settings& config);

/// Needs `model.rotated`, and may lengthen `model.context`. `theta` stands if `section` has none.
Rope read_rope(const Settings& config, const Settings& section, double theta,
               DecoderDescription& model);

/// YaRN's usual magnitude.
double yarn_magnitude(double factor, double weight = 1);

/// Fills in the divisors of a linear or YaRN scaling, and lengthens the context for the latter.
void apply_factor(Rope& rope, DecoderDescription& model);

}  // namespace plait::models
