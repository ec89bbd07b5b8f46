#pragma once

// The ways in which the CPU executes a plan.

#include <plait/context.h>

#include "core/src/copy/plan.h"

namespace plait::cpu {

/// Goes through the destination in order. Right for any plan.
void copy_linear(const detail::CopyPlan& plan, const Context& context);

/// Whether going through the destination in order would read the source in scattered crumbs.
bool needs_tiles(const detail::CopyPlan& plan);

/// Goes tile by tile, so that both sides move in long runs. Only for a plan that `needs_tiles`.
void copy_tiled(const detail::CopyPlan& plan, const Context& context);

void fill(const detail::FillPlan& plan, const Context& context);

}  // namespace plait::cpu
