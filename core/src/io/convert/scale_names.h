#pragma once

// What the names in a checkpoint say about its scales. No format records which tensor scales which.

#include <string>
#include <string_view>
#include <vector>

#include "core/src/io/convert/input.h"

namespace plait::detail::conversion {

/// Why a weight's scales cannot be applied. The caller knows the operation and the remedy.
struct ScaleFault {
  std::string why;
};

/// `a.b.` for `a.b.weight`; empty for a name with no dot.
std::string_view layer_of(std::string_view name);

/// Whether the name's last part mentions a scale, of whatever kind.
bool is_named_as_scale(std::string_view name);

/// The name under which plait writes the scales of `weight`, as vLLM and compressed-tensors do.
std::string written_scale_name(const Item& weight);

/// The tensor by which `weight` is to be multiplied; null if there is none.
const Item* find_scales(const Input& input, const Item& weight);

/// Throws a `ScaleFault` if the value of `weight` may be other than what `find_scales` says.
void check_scales_are_known(const Input& input, const Item& weight);

/// The scales with which the layer of `weight` rounds its inputs to the weight's dtype.
std::vector<const Item*> find_activation_scales(const Input& input, const Item& weight);

}  // namespace plait::detail::conversion
