#include "tools/cli/errors.h"

#include <algorithm>
#include <cmath>

namespace plait::cli {
namespace {

/// In one pass, and in a type `Real` in which no error overflows or rounds to 0. With several
/// `kLanes` the compiler makes vectors of them.
template <class Real, std::size_t kLanes, class T>
Errors measure(std::span<const T> a, std::span<const T> b, const Tolerance& tolerance) {
  struct {
    Real differing[kLanes], beyond[kLanes], absolute[kLanes], relative[kLanes], errors[kLanes],
        values[kLanes];
  } sums = {};
  const auto add = [&](std::size_t lane, std::size_t i) {
    const Real size = std::abs(Real{a[i]});
    const Real error = std::abs(Real{b[i]} - Real{a[i]});
    const Real ratio = error / (size > 0 ? size : std::numeric_limits<Real>::infinity());
    sums.differing[lane] += error > 0 ? Real{1} : Real{0};
    sums.beyond[lane] += error > tolerance.absolute + tolerance.relative * size ? Real{1} : Real{0};
    sums.absolute[lane] = error > sums.absolute[lane] ? error : sums.absolute[lane];
    sums.relative[lane] = ratio > sums.relative[lane] ? ratio : sums.relative[lane];
    sums.errors[lane] += error * error;
    sums.values[lane] += size * size;
  };
  std::size_t i = 0;
  for (; i + kLanes <= a.size(); i += kLanes) {
    for (std::size_t lane = 0; lane < kLanes; ++lane) add(lane, i + lane);
  }
  for (; i < a.size(); ++i) add(0, i);
  Errors all;
  for (std::size_t lane = 0; lane < kLanes; ++lane) {
    all.add({static_cast<std::int64_t>(sums.differing[lane]),
             static_cast<std::int64_t>(sums.beyond[lane]), 0, sums.absolute[lane],
             sums.relative[lane], sums.errors[lane], sums.values[lane]});
  }
  return all;
}

std::span<const float> floats_of(const Tensor& values) {
  return {values.data_ptr<float>(), static_cast<std::size_t>(values.numel())};
}

}  // namespace

Errors Errors::between(const Tensor& a, const Tensor& b, const Tolerance& tolerance) {
  if (fits_float(a.dtype()) && fits_float(b.dtype())) {
    const Errors errors =
        measure<double, 32>(floats_of(a.to(kFloat32)), floats_of(b.to(kFloat32)), tolerance);
    if (std::isfinite(errors.squared_errors)) return errors;  // then every value is
  }
  std::vector<Exact> x = exact_values(a);
  std::vector<Exact> y = exact_values(b);
  std::int64_t count = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    if (std::isfinite(x[i]) && std::isfinite(y[i])) continue;
    count += x[i] == y[i] || (std::isnan(x[i]) && std::isnan(y[i])) ? 0 : 1;
    x[i] = y[i] = 0;
  }
  Errors errors = measure<Exact, 1, Exact>(x, y, tolerance);
  errors.add({.differing = count, .beyond_tolerance = count, .not_finite = count});
  return errors;
}

void Errors::add(const Errors& other) {
  differing += other.differing;
  beyond_tolerance += other.beyond_tolerance;
  not_finite += other.not_finite;
  max_absolute = std::max(max_absolute, other.max_absolute);
  max_relative = std::max(max_relative, other.max_relative);
  squared_errors += other.squared_errors;
  squared_values += other.squared_values;
}

Exact Errors::relative_rms() const {
  return squared_errors > 0 ? std::sqrt(squared_errors / squared_values) : 0;
}

}  // namespace plait::cli
