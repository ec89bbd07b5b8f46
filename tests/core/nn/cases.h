#pragma once

// Each operation against the float64 reference, in several sizes, dtypes and arrangements, with
// guard elements round every output.

#include <plait/context.h>
#include <plait/device.h>

namespace plait::test {

void check_element_wise(Device device, const Context& context = {});
void check_normalizations(Device device, const Context& context = {});
void check_reductions(Device device, const Context& context = {});
void check_embedding(Device device, const Context& context = {});
void check_rope(Device device, const Context& context = {});
void check_linear(Device device, const Context& context = {});
void check_attention(Device device, const Context& context = {});

/// Infinity and NaN in a key or a value leave the bits of the earlier causal queries as they were.
void check_hidden_positions(Device device, const Context& context = {});

}  // namespace plait::test
