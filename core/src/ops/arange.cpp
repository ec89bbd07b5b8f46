#include <plait/factories.h>

#include <algorithm>
#include <cmath>

#include "core/src/base/float_environment.h"
#include "core/src/base/message.h"

namespace plait {
namespace {

using detail::fail;
__extension__ using Wide = __int128;

constexpr const char* kOperation = "arange";

// The values are worked out in a wide type on the stack, this many at a time.
constexpr std::int64_t kChunk = 4096;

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

template <class T, class ValueAt>
Tensor generate(std::int64_t count, const TensorOptions& options, ValueAt value_at) {
  const ScalarType dtype = options.dtype.value_or(kFloat32);
  if (count > 0) {  // the ends bound the rest
    ComplexDouble widest;
    Scalar(value_at(0)).store(dtype, &widest, kOperation);
    Scalar(value_at(count - 1)).store(dtype, &widest, kOperation);
  }
  Tensor result = empty({count}, options);
  T values[kChunk];
  const Tensor chunk = from_blob(values, {kChunk});
  for (std::int64_t done = 0; done < count; done += kChunk) {
    const std::int64_t length = std::min(count - done, kChunk);
    for (std::int64_t i = 0; i < length; ++i) values[i] = value_at(done + i);
    result.narrow(0, done, length).copy_(chunk.narrow(0, 0, length), {.stream = options.stream});
  }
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
    return generate<T>(length, options,
                       [&](std::int64_t i) { return static_cast<T>(first + i * stride); });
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
  return generate<double>(static_cast<std::int64_t>(std::ceil(steps)), options,
                          [&](std::int64_t i) { return first + static_cast<double>(i) * stride; });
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
