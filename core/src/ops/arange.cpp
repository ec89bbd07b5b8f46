#include <plait/factories.h>

#include <algorithm>
#include <cmath>

#include "core/src/base/float_environment.h"
#include "core/src/base/message.h"
#include "core/src/ops/generate.h"

namespace plait {
namespace {

using detail::Generated;
using detail::GeneratePlan;
__extension__ using Wide = __int128;

constexpr const char* kOperation = "arange";

bool is_integer(const Scalar& value) {
  return !is_floating_type(value.scalar_type()) && !is_complex_type(value.scalar_type());
}

Wide to_wide(const Scalar& value) {
  if (value.scalar_type() == kUInt64) return value.to<std::uint64_t>();
  return value.to<std::int64_t>();
}

template <class Number>
void check_range(const Scalar& start, const Scalar& end, const Scalar& step, Number count) {
  if (!(count >= 0 && count < static_cast<Number>(INT64_MAX))) {
    fail(ErrorCode::InvalidArgument, kOperation, "cannot count from ", start, " to ", end,
         " in steps of ", step);
  }
}

/// The first and the last value bound the rest.
Tensor generate(const GeneratePlan& plan, std::int64_t count, const Scalar& first,
                const Scalar& last, const TensorOptions& options) {
  const ScalarType dtype = options.dtype.value_or(kFloat32);
  if (!is_numeric_type(dtype)) {
    fail(ErrorCode::Unsupported, kOperation, dtype,
         " holds raw codes; count in integers, and reinterpret() them");
  }
  ComplexDouble widest;
  for (const Scalar* end : {&first, &last}) {
    if (count > 0) end->store(dtype, &widest, kOperation);
  }
  Tensor result = empty({count}, options);
  generate(kOperation, plan, result, {.stream = options.stream});
  return result;
}

Tensor count_integers(const Scalar& start, const Scalar& end, const Scalar& step,
                      const TensorOptions& options) {
  const Wide first = to_wide(start);
  const Wide stride = to_wide(step);
  const Wide distance = stride > 0 ? to_wide(end) - first : first - to_wide(end);
  const Wide pace = stride > 0 ? stride : -stride;
  const Wide count = pace == 0 || distance < 0 ? -1 : (distance + pace - 1) / pace;
  check_range(start, end, step, count);

  const auto length = static_cast<std::int64_t>(count);
  const Wide last = first + std::max<std::int64_t>(length - 1, 0) * stride;
  const auto values_as = [&]<class T>() {
    const GeneratePlan plan = {.kind = Generated::Integers,
                               .type = scalar_type_of<T>,
                               .first = static_cast<std::uint64_t>(first),
                               .stride = static_cast<std::uint64_t>(stride)};
    return generate(plan, length, static_cast<T>(first), static_cast<T>(last), options);
  };
  if (std::max(first, last) <= INT64_MAX) return values_as.operator()<std::int64_t>();
  if (std::min(first, last) >= 0) return values_as.operator()<std::uint64_t>();
  fail(ErrorCode::OutOfRange, kOperation, "no integer dtype holds both ", start, " and ", end);
}

[[gnu::noinline]] Tensor count_floats(const Scalar& start, const Scalar& end, const Scalar& step,
                                      const TensorOptions& options) {
  const auto first = start.to<double>();
  const auto stride = step.to<double>();
  const double steps = std::isfinite(stride) ? (end.to<double>() - first) / stride : -1;
  check_range(start, end, step, steps);
  const double count = std::ceil(steps);
  return generate({.kind = Generated::Floats, .type = kFloat64, .start = first, .step = stride},
                  static_cast<std::int64_t>(count), first, first + (count - 1) * stride, options);
}

}  // namespace

Tensor arange(const Scalar& start, const Scalar& end, const Scalar& step,
              const TensorOptions& options) {
  if (options.layout == Layout::Sparse) {
    fail(ErrorCode::Unsupported, kOperation, "cannot make a ", Layout::Sparse,
         " tensor; make a strided one and call to_sparse()");
  }
  if (is_integer(start) && is_integer(end) && is_integer(step)) {
    return count_integers(start, end, step, options);
  }
  const detail::DefaultFloatEnvironment environment;
  return count_floats(start, end, step, options);
}

Tensor arange(const Scalar& start, const Scalar& end, const TensorOptions& options) {
  return arange(start, end, 1, options);
}

Tensor arange(const Scalar& end, const TensorOptions& options) {
  return arange(0, end, 1, options);
}

}  // namespace plait
