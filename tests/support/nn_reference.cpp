#include "tests/support/nn_reference.h"

#include <plait/factories.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>
#include <span>

namespace plait::test {
namespace {

Array zeros_of(const Dims& sizes) {
  std::size_t count = 1;
  for (const std::int64_t size : sizes) count *= size;
  return {sizes, std::vector<double>(count)};
}

Array with_length(Dims sizes, std::int64_t length) {
  sizes[sizes.size() - 1] = length;
  return zeros_of(sizes);
}

Array one_per_row(const Array& x) {
  return zeros_of(std::span(x.sizes.data(), x.sizes.size() - 1));
}

double dot(const Array& a, std::int64_t a_row, const Array& b, std::int64_t b_row) {
  double total = 0;
  for (std::int64_t k = 0; k < a.length(); ++k) total += a.at(a_row, k) * b.at(b_row, k);
  return total;
}

void divide(Array& x, std::int64_t row, double divisor) {
  for (std::int64_t i = 0; i < x.length(); ++i) x.at(row, i) /= divisor;
}

}  // namespace

Array Array::of(const Tensor& tensor) {
  return tensor.defined() ? Array{tensor.sizes(), tensor.cpu().to_vector<double>()} : Array{};
}

Array Array::random(const Dims& sizes, unsigned seed, double reach) {
  Array array = zeros_of(sizes);
  std::mt19937 engine(seed);
  for (double& value : array.values) value = (static_cast<double>(engine()) * 0x1p-31 - 1) * reach;
  return array;
}

Tensor Array::tensor() const { return from_values(values).view(sizes); }

std::int64_t Array::rows() const {
  std::int64_t count = 1;
  for (std::size_t d = 0; d + 1 < sizes.size(); ++d) count *= sizes[d];
  return count;
}

::testing::AssertionResult is_close(const Tensor& actual, const Array& expected, double tolerance) {
  const Array found = Array::of(actual);
  if (found.sizes != expected.sizes) {
    return ::testing::AssertionFailure() << "sizes " << found.sizes << ", not " << expected.sizes;
  }
  const ScalarType dtype = actual.scalar_type();
  const double rounding = dtype == kBFloat16 ? 0x1p-8 : dtype == kFloat16 ? 0x1p-11 : 0;
  for (std::size_t i = 0; i < found.values.size(); ++i) {
    const double got = found.values[i];
    const double want = expected.values[i];
    const double allowed = tolerance + (tolerance + rounding) * std::abs(want);
    if (std::isfinite(want) ? std::abs(got - want) <= allowed
                            : got == want || (std::isnan(got) && std::isnan(want))) {
      continue;
    }
    return ::testing::AssertionFailure()
           << "element " << i << " of " << actual.spec() << " is " << got << ", not " << want;
  }
  return ::testing::AssertionSuccess();
}

namespace reference {

Array embedding(const Array& table, const Array& ids) {
  Dims sizes = ids.sizes;
  sizes.push_back(table.length());
  Array out = zeros_of(sizes);
  for (std::int64_t row = 0; row < out.rows(); ++row) {
    const auto id = static_cast<std::int64_t>(ids.values[row]);
    for (std::int64_t i = 0; i < out.length(); ++i) out.at(row, i) = table.at(id, i);
  }
  return out;
}

Array linear(const Array& x, const Array& weight, const Array& bias) {
  Array out = with_length(x.sizes, weight.rows());
  for (std::int64_t row = 0; row < out.rows(); ++row) {
    for (std::int64_t n = 0; n < out.length(); ++n) out.at(row, n) = dot(x, row, weight, n);
  }
  return add(out, bias);
}

Array layer_norm(Array x, const Array& weight, const Array& bias, double eps) {
  const Array sums = sum(x);
  for (std::int64_t row = 0; row < x.rows(); ++row) {
    for (std::int64_t i = 0; i < x.length(); ++i) x.at(row, i) -= sums.values[row] / x.length();
  }
  return add(rms_norm(x, weight, eps), bias);
}

Array rms_norm(Array x, const Array& weight, double eps) {
  for (std::int64_t row = 0; row < x.rows(); ++row) {
    divide(x, row, std::sqrt(dot(x, row, x, row) / x.length() + eps));
  }
  return mul(x, weight);
}

Array l2_normalize(Array x, double eps) {
  for (std::int64_t row = 0; row < x.rows(); ++row) {
    divide(x, row, std::max(std::sqrt(dot(x, row, x, row)), eps));
  }
  return x;
}

Array softmax(Array x) {
  const Array peaks = argmax(x);
  for (std::int64_t row = 0; row < x.rows(); ++row) {
    const double peak = x.at(row, static_cast<std::int64_t>(peaks.values[row]));
    double total = 0;
    for (std::int64_t i = 0; i < x.length(); ++i) {
      x.at(row, i) = std::exp(x.at(row, i) - peak);
      total += x.at(row, i);
    }
    divide(x, row, total);
  }
  return x;
}

Array rope(const Array& x, const Array& positions, const nn::RopeOptions& options) {
  Array out = x;
  const Array divisors = Array::of(options.divisors);
  for (std::int64_t row = 0; row < x.rows(); ++row) {
    for (std::int64_t pair = 0; pair < x.length() / 2; ++pair) {
      const double angle = positions.values[row] *
                           std::pow(options.theta, -2.0 * pair / x.length()) /
                           (divisors.values.empty() ? 1 : divisors.values[pair]);
      const std::int64_t i = options.interleaved ? 2 * pair : pair;
      const std::int64_t j = options.interleaved ? i + 1 : i + x.length() / 2;
      out.at(row, i) = x.at(row, i) * std::cos(angle) - x.at(row, j) * std::sin(angle);
      out.at(row, j) = x.at(row, i) * std::sin(angle) + x.at(row, j) * std::cos(angle);
    }
  }
  for (double& value : out.values) value *= options.magnitude;
  return out;
}

Array attention(const Array& query, const Array& key, const Array& value,
                const nn::AttentionOptions& options) {
  const std::size_t rank = query.sizes.size();
  const std::int64_t heads = query.sizes[rank - 3];
  const std::int64_t queries = query.sizes[rank - 2];
  const std::int64_t keys = key.sizes[rank - 2];
  const std::int64_t sharing = heads / key.sizes[rank - 3];
  const double scale = options.scale.value_or(1 / std::sqrt(query.length()));
  const Array mask = Array::of(options.key_mask);
  Array out = with_length(query.sizes, value.length());
  for (std::int64_t row = 0; row < out.rows(); ++row) {
    const std::int64_t first_key = row / queries / sharing * keys;
    const std::int64_t entry = row / queries / heads;
    std::vector<std::int64_t> seen;
    std::vector<double> scores;
    for (std::int64_t s = 0; s < keys; ++s) {
      if (options.causal && s > keys - queries + row % queries) continue;
      if (s <= keys - queries + row % queries - options.sliding_window.value_or(keys + queries))
        continue;
      if (!mask.values.empty() && mask.at(entry % mask.rows(), s) == 0) continue;
      seen.push_back(first_key + s);
      const double score = scale * dot(query, row, key, first_key + s);
      const double cap = options.softcap.value_or(0);
      scores.push_back(options.softcap ? cap * std::tanh(score / cap) : score);
    }
    if (seen.empty()) continue;
    const Array weights = softmax({{seen.size()}, scores});
    for (std::size_t s = 0; s < seen.size(); ++s) {
      for (std::int64_t i = 0; i < out.length(); ++i) {
        out.at(row, i) += weights.values[s] * value.at(seen[s], i);
      }
    }
  }
  return out;
}

Array gelu(Array x, bool approximate) {
  for (double& v : x.values) {
    const double inner = std::sqrt(2 / std::numbers::pi) * (v + 0.044715 * v * v * v);
    v *= 0.5 * (1 + (approximate ? std::tanh(inner) : std::erf(v / std::numbers::sqrt2)));
  }
  return x;
}

Array silu(Array x) {
  for (double& v : x.values) v /= 1 + std::exp(-v);
  return x;
}

Array add(Array a, const Array& b) {
  for (std::size_t i = 0; !b.values.empty() && i < a.values.size(); ++i) {
    a.values[i] += b.values[i % b.values.size()];
  }
  return a;
}

Array mul(Array a, const Array& b) {
  for (std::size_t i = 0; !b.values.empty() && i < a.values.size(); ++i) {
    a.values[i] *= b.values[i % b.values.size()];
  }
  return a;
}

Array sum(const Array& x) {
  Array out = one_per_row(x);
  for (std::int64_t row = 0; row < x.rows(); ++row) {
    for (std::int64_t i = 0; i < x.length(); ++i) out.values[row] += x.at(row, i);
  }
  return out;
}

Array argmax(const Array& x) {
  Array out = one_per_row(x);
  for (std::int64_t row = 0; row < x.rows(); ++row) {
    const double* first = x.values.data() + row * x.length();
    out.values[row] = static_cast<double>(std::max_element(first, first + x.length()) - first);
  }
  return out;
}

}  // namespace reference
}  // namespace plait::test
