#pragma once

// What plait is measured beside. Each runs on `num_threads()` threads.

#include <cstddef>
#include <cstdint>
#include <functional>

#include "bench/workload.h"

namespace plait::bench {

/// The machine's limit for `traffic` bytes: `memcpy` of half of them, or `memset` of all for a
/// fill; with `streams`, a plain loop of streaming stores in their place. Empty if the machine has
/// none.
std::function<void()> memory_baseline(std::int64_t traffic, bool fill, bool streams);

/// The same permutation by Eigen's `shuffle`. Empty for a rank and dtype that are not compiled in.
std::function<void()> eigen_shuffle(const Workload& workload, const Operands& operands);

/// The same by HPTT, with the plan that it measures to be fastest. Empty unless it was found when
/// the benchmarks were configured, and the workload is a float32 one.
std::function<void()> hptt_transpose(const Workload& workload, const Operands& operands);

}  // namespace plait::bench
