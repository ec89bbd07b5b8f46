#pragma once

// Which dtypes an operation on mixed inputs gives, and computes in.

#include <plait/ops/operand.h>

#include <optional>
#include <span>

#include "core/src/ops/dtypes.h"

namespace plait::detail {

/// As `result_type`, for any number of numeric inputs.
ScalarType common_dtype(const char* operation, std::span<const Operand> inputs);
inline ScalarType common_dtype(const char* operation, std::initializer_list<Operand> inputs) {
  return common_dtype(operation, std::span(inputs.begin(), inputs.size()));
}

/// The values that an exact dtype, or an exact input, can have.
struct ExactRange {
  __extension__ using Wide = __int128;

  explicit ExactRange(ScalarType dtype);
  explicit ExactRange(const Operand& input);

  bool holds(const ExactRange& other) const { return low <= other.low && other.high <= high; }

  Wide low = 0;
  Wide high = 1;
};

/// The first of bool and the integers, by width, that is among `dtypes`, and holds `least` and
/// every input.
std::optional<ScalarType> narrowest_holding(ScalarType least, std::span<const Operand> inputs,
                                            DtypeSet dtypes);

/// The float to compute a real dtype in: float64 if float32 would round its values.
constexpr ScalarType float_type(ScalarType dtype) {
  return element_size(dtype) >= 4 && dtype != kFloat32 ? kFloat64 : kFloat32;
}

/// The largest finite value of a float dtype.
double largest_finite(ScalarType dtype);

}  // namespace plait::detail
