#pragma once

#include <plait/context.h>

#include <algorithm>
#include <cstdint>

#include "core/src/base/float_environment.h"
#include "core/src/base/message.h"
#include "core/src/base/rounding.h"
#include "core/src/memory/scratch.h"
#include "cpu/runtime/parallel.h"
#include "cpu/simd/prefetch.h"

namespace plait::cpu {

/// The threads for some arithmetic, each with `Unit`s of its own, and some more that they share.
template <class Unit>
class BasicWorkers {
 public:
  /// What an operation that is no product spends on an element, in multiply-adds.
  static constexpr double kWorkPerElement = 2;

  /// `work` is in multiply-adds of a vectorised loop, and is cut into at most `pieces`.
  BasicWorkers(const Context& context, double work, std::int64_t pieces, std::int64_t units_each,
               std::int64_t units_shared = 0)
      : context_(context),
        rounds_(context.cancellation != nullptr ? work / kWorkPerRound : 0),
        threads_(context, std::min(pieces, static_cast<std::int64_t>(std::min<double>(
                                               work / kWorkPerThread, Parallel::kMaxSize)))),
        each_(round_up(units_each, kCacheLine / sizeof(Unit))),
        scratch_(context, (each_ * size() + units_shared) * std::int64_t{sizeof(Unit)}) {}

  int size() const { return threads_.size(); }
  Unit* shared() const { return own(size()); }

  /// As `Parallel::for_each`, but calls `body(units, begin, end)` in the default float environment.
  /// Work that can be cancelled goes in rounds, before each of which this may throw.
  template <class Body>
  void for_each(std::int64_t count, std::int64_t grain, const Body& body) const {
    const auto share =
        static_cast<std::int64_t>(static_cast<double>(count) / std::max(rounds_, 1.0));
    const std::int64_t round =
        rounds_ <= 1 ? count : round_up(share + 1, kGrainsPerRound * size() * grain);
    for (std::int64_t first = 0; first < count; first += round) {
      context_.throw_if_cancelled();
      threads_.for_each(std::min(round, count - first), grain,
                        [&](int thread, std::int64_t begin, std::int64_t end) {
                          const detail::DefaultFloatEnvironment environment;
                          call(body, own(thread), first + begin, first + end);
                        });
    }
  }

 private:
  // About 2 us. A model's operations follow each other so closely that the pool's threads are still
  // spinning, and then a job costs 1 us to share.
  static constexpr double kWorkPerThread = 16 << 10;
  // From a millisecond of a product to a tenth of a second of the slowest function.
  static constexpr double kWorkPerRound = 32 << 20;
  // For each thread, so that they end a round at about the same time.
  static constexpr std::int64_t kGrainsPerRound = 16;

  template <class Body>
  [[gnu::noinline]] static void call(const Body& body, Unit* units, std::int64_t begin,
                                     std::int64_t end) {
    body(units, begin, end);
  }

  Unit* own(int thread) const { return reinterpret_cast<Unit*>(scratch_.data()) + thread * each_; }

  const Context& context_;
  double rounds_;
  Parallel threads_;
  std::int64_t each_;
  detail::Scratch scratch_;
};

using Workers = BasicWorkers<float>;
using ByteWorkers = BasicWorkers<std::byte>;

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
