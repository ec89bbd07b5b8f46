#include "core/src/io/convert/quantization_error.h"

#include <algorithm>
#include <cmath>

namespace plait::detail::conversion {

void QuantizationError::add(const QuantizationError& other) {
  squared_errors += other.squared_errors;
  squared_values += other.squared_values;
  largest = std::max(largest, other.largest);
}

double QuantizationError::relative_rms() const {
  return squared_values > 0 ? std::sqrt(squared_errors / squared_values) : 0;
}

QuantizationError measure(const Tensor& values, const Tensor& restored) {
  // Separate sums, because one would make each addition wait for the last.
  constexpr std::int64_t kLanes = 4;
  const float* exact = values.data_ptr<float>();
  const float* rounded = restored.data_ptr<float>();
  QuantizationError lanes[kLanes];
  const auto add = [&](std::int64_t lane, std::int64_t i) {
    const double value = exact[i];
    const double error = std::abs(rounded[i] - value);
    lanes[lane].add({error * error, value * value, error});
  };
  const std::int64_t count = values.numel();
  std::int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    for (std::int64_t lane = 0; lane < kLanes; ++lane) add(lane, i + lane);
  }
  for (; i < count; ++i) add(0, i);
  QuantizationError sum;
  for (const QuantizationError& lane : lanes) sum.add(lane);
  return sum;
}

}  // namespace plait::detail::conversion
