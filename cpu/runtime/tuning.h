#pragma once

// When a job gets threads, and when it writes past the cache. `traffic` is bytes read plus written.

#include <algorithm>
#include <bit>
#include <cstdint>

namespace plait::cpu {

/// A thread repays the microsecond that it takes to hand over work from about here.
inline constexpr std::int64_t kTrafficPerThread = 256 << 10;

/// Threads take work in pieces of this much traffic: a few microseconds, and enough for the
/// hardware's prefetch to get going.
inline constexpr std::int64_t kTrafficPerGrain = 128 << 10;

/// A large job has larger pieces, as the prefetch starts afresh with each.
inline std::int64_t traffic_per_grain(std::int64_t traffic) {
  return std::clamp<std::int64_t>(std::bit_floor<std::uint64_t>(traffic / 32), kTrafficPerGrain,
                                  2 << 20);
}

/// A job this large pushes its own result out of its share of a last-level cache, so writing it
/// through the cache would only add a read of each line. Tests lower it, to reach the streaming
/// paths with small tensors.
extern std::int64_t streaming_traffic;

}  // namespace plait::cpu
