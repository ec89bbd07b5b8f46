#pragma once

// How far one tensor's values lie from another's.

#include "tools/cli/values.h"

namespace plait::cli {

/// `b` is close to `a` if `|b - a| <= absolute + relative |a|`.
struct Tolerance {
  double absolute = 0;
  double relative = 0;
};

/// NaN equals NaN, and -0 equals 0. A pair with NaN or infinity in it is counted if it differs, and
/// has no part in the sizes of the errors.
struct Errors {
  /// These have as many elements each.
  static Errors between(const Tensor& a, const Tensor& b, const Tolerance& tolerance);

  void add(const Errors& other);
  /// The norm of the errors over that of `a`.
  Exact relative_rms() const;

  std::int64_t differing = 0;
  std::int64_t beyond_tolerance = 0;
  /// The differing pairs that are not finite.
  std::int64_t not_finite = 0;
  Exact max_absolute = 0;
  /// Where `a` is not 0.
  Exact max_relative = 0;
  Exact squared_errors = 0;
  Exact squared_values = 0;
};

}  // namespace plait::cli
