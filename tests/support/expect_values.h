#pragma once

#include <gtest/gtest.h>
#include <plait/tensor.h>

#include <cmath>
#include <vector>

namespace plait::test {

/// In row-major order. NaN matches NaN, and with no tolerance the sign of 0 matters.
inline ::testing::AssertionResult has_values(const Tensor& tensor,
                                             const std::vector<double>& expected,
                                             double tolerance = 0) {
  const std::vector<double> actual = tensor.to_vector<double>();
  if (actual.size() != expected.size()) return ::testing::AssertionFailure() << "it is " << tensor;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const double a = actual[i];
    const double e = expected[i];
    const bool is_near =
        tolerance > 0 && std::isfinite(e) && std::abs(a - e) <= tolerance * (1 + std::abs(e));
    if (is_near || (a == e && std::signbit(a) == std::signbit(e)) ||
        (std::isnan(a) && std::isnan(e)))
      continue;
    return ::testing::AssertionFailure()
           << "element " << i << " of " << tensor.spec() << " is " << a << ", not " << e;
  }
  return ::testing::AssertionSuccess();
}

}  // namespace plait::test

#define EXPECT_VALUES(...) EXPECT_TRUE(::plait::test::has_values(__VA_ARGS__))
