#pragma once

// The ways in which the CPU executes a plan.

#include <plait/context.h>

#include <span>

#include "core/src/copy/plan.h"

namespace plait::cpu {

using detail::kDst;
using detail::kSrc;

/// Goes through the destination in order. Right for any plan.
void copy_linear(const detail::CopyPlan& plan, const Context& context);

/// The same on this thread, through the cache.
void copy_linear(const detail::CopyPlan& plan);

/// Whether going through the destination in order would read the source in scattered crumbs.
bool needs_tiles(const detail::CopyPlan& plan);

/// Goes tile by tile, so that both sides move in long runs. Only for a plan that `needs_tiles`.
void copy_tiled(const detail::CopyPlan& plan, const Context& context);

/// For a copy that is part of another job's task, and so cannot throw. It goes by tiles only if
/// they fit in `scratch`, which starts a cache line.
void copy_on_this_thread(const detail::CopyPlan& plan, std::span<std::byte> scratch);

void fill(const detail::FillPlan& plan, const Context& context);

}  // namespace plait::cpu
