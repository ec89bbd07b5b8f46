#pragma once

#include <algorithm>
#include <cstdint>

namespace plait::cpu {

/// Calls `visit(from, to)` on pieces of up to `piece` that cover [begin, end). A long range is cut
/// into four runs that take turns: the hardware prefetches each run separately, and one core then
/// reads memory about a third faster than along a single run.
template <class Visit>
[[gnu::always_inline]] inline void in_interleaved_runs(std::int64_t begin, std::int64_t end,
                                                       std::int64_t piece, const Visit& visit) {
  constexpr std::int64_t kRuns = 4;
  constexpr std::int64_t kMinPiecesPerRun = 32;  // a page: the prefetcher follows one run in each
  // An odd number of pieces keeps the runs in different cache sets.
  const bool is_long = end - begin >= kRuns * kMinPiecesPerRun * piece;
  const std::int64_t run = is_long ? (((end - begin) / (kRuns * piece) - 1) | 1) * piece : 0;
  for (std::int64_t at = begin; at < begin + run; at += piece) {
#pragma GCC unroll 1
    for (std::int64_t i = 0; i < kRuns; ++i) visit(at + i * run, at + i * run + piece);
  }
  for (std::int64_t at = begin + kRuns * run; at < end; at += piece)
    visit(at, std::min(at + piece, end));
}

}  // namespace plait::cpu
