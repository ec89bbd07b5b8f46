#include "cpu/simd/targets.h"

#include <plait/build_info.h>
#include <strings.h>

#include <atomic>
#include <cstdlib>

#include "core/src/base/message.h"
#include "cpu/simd/machine.h"

namespace plait {
namespace {

std::atomic<std::int64_t> chosen{0};  // 0 until first needed

// A better target has a lower bit.
std::int64_t best_of(std::int64_t targets) { return targets & -targets; }

std::int64_t usable_targets() {
  return (cpu::targets_of_machine() & HWY_TARGETS) | HWY_STATIC_TARGET;
}

/// Of `targets`, the one with this name in any case; or 0.
std::int64_t target_named(const char* name, std::int64_t targets) {
  for (; targets != 0; targets &= targets - 1) {
    if (strcasecmp(name, hwy::TargetName(best_of(targets))) == 0) return best_of(targets);
  }
  return 0;
}

[[noreturn]] void refuse(const char* operation, std::string_view name) {
  std::string names;
  for (const std::string& each : simd_targets()) names += (names.empty() ? "" : ", ") + each;
  detail::fail(ErrorCode::InvalidArgument, operation, detail::quote(name),
               " is not one of the instruction sets here: ", names);
}

[[gnu::noinline]] std::int64_t choose_target() {
  std::int64_t targets = usable_targets();
  if (const char* name = std::getenv("PLAIT_MAX_ISA"); name != nullptr && *name != '\0') {
    // A cap may be above what this machine or this build has.
    if (strcasecmp(name, "avx512") == 0) name = "AVX3";  // as Highway calls it
    const std::int64_t cap = target_named(name, HWY_TARGETS | HWY_SSSE3 | HWY_AVX3 | HWY_AVX3_DL);
    if (cap == 0) refuse("PLAIT_MAX_ISA", name);
    targets = (targets & -cap) | HWY_STATIC_TARGET;
  }
  std::int64_t none = 0;
  chosen.compare_exchange_strong(none, best_of(targets));
  return chosen.load();
}

}  // namespace

std::int64_t cpu::chosen_target() {
  const std::int64_t target = chosen.load(std::memory_order_relaxed);
  return target != 0 ? target : choose_target();
}

std::vector<std::string> simd_targets() {
  std::vector<std::string> names;
  for (std::int64_t targets = usable_targets(); targets != 0; targets &= targets - 1) {
    names.emplace_back(hwy::TargetName(best_of(targets)));
  }
  return names;
}

std::string simd_target() { return hwy::TargetName(cpu::chosen_target()); }

void set_simd_target(const std::string& name) {
  const std::int64_t target = target_named(name.c_str(), usable_targets());
  if (target == 0) refuse("set_simd_target", name);
  chosen.store(target);
}

}  // namespace plait
