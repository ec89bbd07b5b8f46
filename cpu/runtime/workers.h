#pragma once

#include <plait/context.h>

#include <algorithm>
#include <cstdint>

#include "core/src/base/float_environment.h"
#include "core/src/base/rounding.h"
#include "cpu/runtime/parallel.h"
#include "cpu/runtime/scratch.h"
#include "cpu/simd/prefetch.h"

namespace plait::cpu {

/// The threads for some arithmetic, each with floats of its own, and some more that they share.
class Workers {
 public:
  /// What an operation that is no product spends on an element, in multiply-adds.
  static constexpr double kWorkPerElement = 2;

  /// `work` is in multiply-adds of a vectorised loop, and is cut into at most `pieces`.
  Workers(const Context& context, double work, std::int64_t pieces, std::int64_t floats_each,
          std::int64_t floats_shared = 0)
      : threads_(context, std::min(pieces, static_cast<std::int64_t>(std::min<double>(
                                               work / kWorkPerThread, Parallel::kMaxSize)))),
        each_(round_up(floats_each, kCacheLine / sizeof(float))),
        scratch_(context, (each_ * size() + floats_shared) * std::int64_t{sizeof(float)}) {}

  int size() const { return threads_.size(); }
  float* shared() const { return own(size()); }

  /// As `Parallel::for_each`, but calls `body(floats, begin, end)` in the default float
  /// environment.
  template <class Body>
  void for_each(std::int64_t count, std::int64_t grain, const Body& body) const {
    threads_.for_each(count, grain, [&](int thread, std::int64_t begin, std::int64_t end) {
      const detail::DefaultFloatEnvironment environment;
      call(body, own(thread), begin, end);
    });
  }

 private:
  // About 2 us. A model's operations follow each other so closely that the pool's threads are still
  // spinning, and then a job costs 1 us to share.
  static constexpr double kWorkPerThread = 16 << 10;

  template <class Body>
  [[gnu::noinline]] static void call(const Body& body, float* floats, std::int64_t begin,
                                     std::int64_t end) {
    body(floats, begin, end);
  }

  float* own(int thread) const {
    return reinterpret_cast<float*>(scratch_.data()) + thread * each_;
  }

  Parallel threads_;
  std::int64_t each_;
  Scratch scratch_;
};

/// Calls `body(floats, begin, end)` for ranges of `count` rows of `length` elements.
template <class Body>
void for_each_row(const Context& context, std::int64_t count, std::int64_t length,
                  std::int64_t floats_each, const Body& body) {
  constexpr std::int64_t kGrain = 8 << 10;  // elements
  const double work = Workers::kWorkPerElement * static_cast<double>(count) * length;
  const std::int64_t grain = ceil_div(kGrain, length);
  Workers(context, work, ceil_div(count, grain), floats_each).for_each(count, grain, body);
}

}  // namespace plait::cpu
