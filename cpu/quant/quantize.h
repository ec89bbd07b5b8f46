#pragma once

#include <plait/context.h>

#include "core/src/quant/plan.h"

namespace plait::cpu {

void quantize(const detail::QuantizePlan& plan, const Context& context);
void dequantize(const detail::QuantizePlan& plan, const Context& context);
void find_ranges(const detail::RangePlan& plan, const Context& context);

}  // namespace plait::cpu
