#pragma once

#include <plait/dims.h>
#include <plait/overlap.h>

#include <cstdint>

namespace plait::detail {

/// Decides whether `step[0] * x[0] + step[1] * x[1] + ..` can equal a target, with each x a whole
/// number from 0 to its limit. That is NP-hard, so the search gives up after a fixed amount of
/// work.
class BoundedSum {
 public:
  __extension__ using Wide = __int128;

  /// The axes of two tensors, and the bytes within their elements.
  static constexpr int kMaxTerms = 2 * kMaxRank + 1;

  /// `step` is not negative.
  void add(std::int64_t step, Wide limit);

  /// Takes its steps out of `budget`, and answers Unknown when none are left.
  Overlap reaches(Wide target, int& budget);

 private:
  struct Term {
    std::int64_t step;
    Wide limit;
    // Of the terms before this one, which have smaller steps:
    Wide rest_max;
    std::int64_t rest_gcd;
    std::int64_t period;   // between the x that leave them a multiple of their gcd
    std::int64_t inverse;  // finds the first such x
  };

  void simplify();
  Overlap search(int index, Wide target, int& budget) const;

  Term terms_[kMaxTerms];
  int count_ = 0;
};

}  // namespace plait::detail
