// Chooses the engine for a copy.

#include "core/src/backend/backend.h"

#include <cstring>

#include "cpu/copy/engines.h"
#include "cpu/runtime/tuning.h"

namespace plait::detail {
namespace {

enum class Engine { Memcpy, Linear, Tiled };

[[gnu::always_inline]] inline Engine engine_for(const CopyPlan& plan) {
  if (plan.pattern() == AccessPattern::Flat && plan.dtypes[kDst] == plan.dtypes[kSrc] &&
      plan.numel * element_size(plan.dtypes[kDst]) < cpu::kTrafficPerThread) {
    return Engine::Memcpy;
  }
  return cpu::needs_tiles(plan) ? Engine::Tiled : Engine::Linear;
}

}  // namespace

template <>
void CpuBackend::run(const CopyPlan& plan, const Launch& launch) {
  switch (engine_for(plan)) {
    case Engine::Memcpy:
      std::memcpy(plan.data[kDst], plan.data[kSrc], plan.numel * element_size(plan.dtypes[kDst]));
      return;
    case Engine::Linear:
      return cpu::copy_linear(plan, launch.context);
    case Engine::Tiled:
      return cpu::copy_tiled(plan, launch.context);
  }
}

template <>
std::string CpuBackend::describe(const CopyPlan& plan, const Launch& /*launch*/) {
  switch (engine_for(plan)) {
    case Engine::Memcpy:
      return "cpu engine: one memcpy";
    case Engine::Linear:
      return "cpu engine: linear, through the destination in order";
    case Engine::Tiled:
      return "cpu engine: tiled";
  }
  __builtin_unreachable();
}

template <>
void CpuBackend::run(const FillPlan& plan, const Launch& launch) {
  cpu::fill(plan, launch.context);
}

}  // namespace plait::detail
