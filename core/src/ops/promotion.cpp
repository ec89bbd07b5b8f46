#include "core/src/ops/promotion.h"

#include <algorithm>

#include "core/src/ops/operation.h"

namespace plait {
namespace detail {
namespace {

using MaybeDtype = std::optional<ScalarType>;

MaybeDtype narrowest_holding(const ExactRange& range, DtypeSet dtypes) {
  for (const ScalarType dtype :
       {kBool, kUInt8, kInt8, kUInt16, kInt16, kUInt32, kInt32, kInt64, kUInt64}) {
    if (dtypes.has(dtype) && ExactRange(dtype).holds(range)) return dtype;
  }
  return std::nullopt;
}

ExactRange joined(ExactRange a, const ExactRange& b) {
  a.low = std::min(a.low, b.low);
  a.high = std::max(a.high, b.high);
  return a;
}

/// `promote_types`, and where that has no answer the smallest dtype that holds both.
ScalarType promoted(const char* operation, ScalarType a, ScalarType b) {
  if (a == b) return a;
  if (kind_of(a) < kind_of(b)) std::swap(a, b);
  if (is_exact(a)) {
    const MaybeDtype both = narrowest_holding(joined(ExactRange(a), ExactRange(b)), kIntegers);
    if (both) return *both;
    fail(ErrorCode::Unsupported, operation, a, " and ", b,
         " have no common dtype; convert one of them with to()");
  }
  if (is_float8_type(a) && is_float8_type(b)) return kFloat16;
  if (is_exact(b) || is_float8_type(b)) return a;
  return is_float8_type(a) ? b : promote_types(a, b);
}

/// The weak one counts only if it is of a higher kind, and even then a float keeps its width.
MaybeDtype prevailing(MaybeDtype strong, MaybeDtype weak) {
  if (!strong || !weak) return strong ? strong : weak;
  if (kind_of(*weak) <= kind_of(*strong)) return strong;
  if (!is_floating_type(*strong)) return weak;
  return *strong == kFloat16 ? kComplex32 : *strong == kFloat64 ? kComplex128 : kComplex64;
}

}  // namespace

ScalarType common_dtype(const char* operation, std::span<const Operand> inputs) {
  MaybeDtype with_axes;
  MaybeDtype without;
  MaybeDtype numbers;
  for (const Operand& input : inputs) {
    if (const Tensor* tensor = input.tensor()) {
      if (!tensor->defined()) continue;
      MaybeDtype& group = tensor->dim() > 0 ? with_axes : without;
      group = promoted(operation, group.value_or(tensor->scalar_type()), tensor->scalar_type());
    } else {
      constexpr ScalarType kUsual[] = {kBool, kInt64, kFloat32, kComplex64};
      numbers = prevailing(numbers, kUsual[kind_of(input.number().scalar_type())]);
    }
  }
  return prevailing(with_axes, prevailing(without, numbers)).value_or(kFloat32);
}

ExactRange::ExactRange(ScalarType dtype) {
  if (dtype == kBool) return;
  const Wide count = Wide{1} << 8 * element_size(dtype);
  low = is_signed_type(dtype) ? -count / 2 : 0;
  high = low + count - 1;
}

ExactRange::ExactRange(const Operand& input) {
  if (input.tensor() != nullptr) {
    *this = ExactRange(input.tensor()->scalar_type());
  } else if (input.number().scalar_type() == kUInt64) {
    low = high = input.number().to<std::uint64_t>();
  } else {
    low = high = input.number().to<std::int64_t>();
  }
}

MaybeDtype narrowest_holding(ScalarType least, std::span<const Operand> inputs, DtypeSet dtypes) {
  ExactRange range(least);
  for (const Operand& input : inputs) range = joined(range, ExactRange(input));
  return narrowest_holding(range, dtypes);
}

double largest_finite(ScalarType dtype) {
  return dispatch_floating(dtype,
                           []<class T>() -> double { return std::numeric_limits<T>::max(); });
}

}  // namespace detail

ScalarType result_type(const Operand& a, const Operand& b) {
  for (const Operand* input : {&a, &b}) {
    if (input->tensor() == nullptr) continue;
    const Context context;
    detail::Operation("result_type", context).input(input == &a ? "a" : "b", *input->tensor());
  }
  return detail::common_dtype("result_type", {a, b});
}

}  // namespace plait
