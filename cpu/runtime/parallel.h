#pragma once

#include <plait/context.h>
#include <plait/executor.h>

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "core/src/base/rounding.h"
#include "cpu/simd/chosen_target.h"

namespace plait::cpu {

/// The threads that one job uses.
class Parallel {
 public:
  // Memory is saturated long before this many threads.
  static constexpr int kMaxSize = 64;

  /// `shares` is how many threads the job can keep busy for long enough to repay them. Below 2, the
  /// executor is left alone.
  Parallel(const Context& context, std::int64_t shares) {
    if (shares < 2) return;
    chosen_target();  // which may throw the first time, as a task must not
    executor_ = context.executor != nullptr ? context.executor : &default_executor();
    const int available = std::clamp(executor_->concurrency(), 1, kMaxSize);
    size_ = static_cast<int>(std::min<std::int64_t>(shares, available));
  }

  int size() const { return size_; }

  /// Calls `body(thread, begin, end)` on ranges that cover [0, count), starting at multiples of
  /// `grain`. `thread` is below `size()`, and no two threads hold the same one at once.
  ///
  /// Each thread starts on a part of its own, so that repeated jobs find their data in the same
  /// core's cache, and then helps with the others, so that a late thread delays nobody.
  template <class Body>
  void for_each(std::int64_t count, std::int64_t grain, const Body& body) const {
    if (size_ == 1 || count <= grain) return body(0, std::int64_t{0}, count);

    struct alignas(64) Part {
      std::int64_t next;  // in grains
      std::int64_t end;
    };
    Part parts[kMaxSize];
    const std::int64_t grains = ceil_div(count, grain);
    for (int i = 0; i < size_; ++i) parts[i] = {grains * i / size_, grains * (i + 1) / size_};

    executor_->run(size_, [&](int thread) {
      for (int i = 0; i < size_; ++i) {
        Part& part = parts[(thread + i) % size_];
        const std::atomic_ref next(part.next);
        for (std::int64_t at = 0; (at = next.fetch_add(1, std::memory_order_relaxed)) < part.end;) {
          body(thread, at * grain, std::min(count, (at + 1) * grain));
        }
      }
    });
  }

 private:
  Executor* executor_ = nullptr;
  int size_ = 1;
};

}  // namespace plait::cpu
