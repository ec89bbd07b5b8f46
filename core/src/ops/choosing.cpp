// The element-wise functions that choose: among their inputs, or among the rows of the table.

#include <plait/ops/elementwise.h>

#include <algorithm>

#include "core/src/ops/elementwise.h"
#include "core/src/ops/promotion.h"

namespace plait {
namespace {

using detail::elementwise;
using detail::ExactRange;
using detail::Operation;
using detail::ResultSpec;
using enum detail::ElementwiseOp;

Tensor copy_of(Operation& call, const Tensor& x, ScalarType dtype, const Tensor& out) {
  return call.produce(out, {dtype, x.sizes(), &x, ResultSpec::kConverted, 1},
                      [&](const Tensor& result) { call.copy(result, x); });
}

Tensor part_of(const char* name, const Tensor& x, int part, const OpOptions& options) {
  Operation call(name, options.context);
  call.input("x", x, part == 0 ? detail::kNumbers : detail::kComplexes);
  Tensor view = is_complex_type(x.scalar_type()) ? detail::as_parts(x).select(-1, part) : x;
  if (!options.out.defined()) return view;
  return copy_of(call, view, view.scalar_type(), options.out);
}

/// Keeps the elements whose column less their row lies from `first` to `last`.
Tensor band(const char* name, const Tensor& x, std::int64_t first, std::int64_t last,
            const OpOptions& options) {
  Operation call(name, options.context);
  call.input("x", x);
  call.rank("x", x, 2, kMaxRank, "[.., rows, columns]");
  const ScalarType dtype = x.scalar_type();
  return call.produce(options.out, {dtype, x.sizes(), &x, ResultSpec::kConverted, 1},
                      [&](const Tensor& out) {
                        const std::int64_t rows = x.size(-2);
                        const std::int64_t columns = x.size(-1);
                        const auto place = [&](std::int64_t diagonal) {
                          return std::clamp(diagonal, -rows, columns) + rows;
                        };
                        const detail::Temporary diagonals(call, kBool, {rows + columns + 1});
                        diagonals->zero_(call.context())
                            .slice(0, place(first), place(last) + 1)
                            .fill_(true, call.context());
                        const Tensor mask = diagonals->as_strided({rows, columns}, {-1, 1}, rows);
                        call.map(Where, detail::compute_type(dtype), out, {mask, x, 0});
                      });
}

}  // namespace

Tensor pow(const Operand& a, const Operand& b, const OpOptions& options) {
  const Tensor* const base = a.tensor();
  if (b.tensor() != nullptr || base == nullptr || !base->defined() ||
      !is_numeric_type(base->scalar_type())) {
    return elementwise("pow", Pow, {a, b}, options);
  }
  const Scalar& exponent = b.number();
  const ScalarType dtype = detail::common_dtype("pow", {a, b});
  if (is_integral_type(dtype) && ExactRange(b).low < 0) {
    fail(ErrorCode::InvalidArgument, "pow", "cannot raise the integers ", *base, " to the power ",
         exponent, "; convert them to floats with to()");
  }
  if (exponent == 2) return elementwise("pow", Mul, {a, a}, options, dtype);
  if (is_floating_type(dtype)) {
    for (const auto& [power, op] :
         {std::pair(3.0, Cube), {0.5, Sqrt}, {-0.5, Rsqrt}, {-1.0, Reciprocal}}) {
      if (exponent == power) return elementwise("pow", op, {a}, options, dtype);
    }
  }
  return elementwise("pow", Pow, {a, b}, options);
}

Tensor conj(const Tensor& x, const OpOptions& options) {
  Operation call("conj", options.context);
  call.input("x", x);
  if (is_complex_type(x.scalar_type())) return elementwise("conj", Conj, {x}, options);
  return copy_of(call, x, x.scalar_type(), options.out);
}

Tensor real(const Tensor& x, const OpOptions& options) { return part_of("real", x, 0, options); }
Tensor imag(const Tensor& x, const OpOptions& options) { return part_of("imag", x, 1, options); }

Tensor where(const Tensor& condition, const Operand& a, const Operand& b,
             const OpOptions& options) {
  return elementwise("where", Where, {condition, a, b}, options);
}

Tensor masked_fill(const Tensor& x, const Tensor& mask, const Operand& value,
                   const OpOptions& options) {
  Operation call("masked_fill", options.context);
  call.input("x", x);
  call.input("mask", mask, detail::kBools);
  const ScalarType dtype = x.scalar_type();
  Dims sizes = x.sizes();
  call.broadcast(sizes, mask);
  Operand filling = value;
  if (value.tensor() != nullptr) {
    call.input("value", *value.tensor(),
               is_complex_type(dtype) ? detail::kNumbers : detail::kReals);
    call.broadcast(sizes, *value.tensor());
  } else {
    ComplexDouble element;
    value.number().store(dtype, &element, call.name());
    filling = Scalar::load(dtype, &element);
  }
  return call.produce(options.out, {dtype, sizes, &x, ResultSpec::kConverted, 3},
                      [&](const Tensor& out) {
                        call.map(Where, detail::compute_type(dtype), out, {mask, filling, x});
                      });
}

Tensor clamp(const Tensor& x, const Operand& min, const Operand& max, const OpOptions& options) {
  Operation call("clamp", options.context);
  call.input("x", x, detail::kReals);
  const auto given = [](const Operand& bound) {
    return bound.is_given() && (bound.tensor() == nullptr || bound.tensor()->defined());
  };
  if (!given(min) && !given(max)) call.refuse("needs a min or a max for ", x);
  for (const Operand* bound : {&min, &max}) {
    if (given(*bound) && bound->tensor() != nullptr) {
      call.input("a bound", *bound->tensor(), detail::kReals);
    }
  }
  const ScalarType dtype =
      detail::common_dtype("clamp", {x, given(min) ? min : x, given(max) ? max : x});
  const auto is_number = [&](const Operand& bound) {
    return detail::is_exact(dtype) && bound.tensor() == nullptr;
  };
  const bool has_min =
      given(min) && !(is_number(min) && ExactRange(min).low < ExactRange(dtype).low);
  const bool has_max =
      given(max) && !(is_number(max) && ExactRange(max).low > ExactRange(dtype).high);
  if (has_min && has_max) return elementwise("clamp", Clamp, {x, min, max}, options);
  return elementwise("clamp", has_min ? Maximum : Minimum,
                     {x, has_min   ? min
                         : has_max ? max
                                   : x},
                     options, dtype);
}

Tensor nan_to_num(const Tensor& x, double nan, std::optional<double> posinf,
                  std::optional<double> neginf, const OpOptions& options) {
  Operation call("nan_to_num", options.context);
  call.input("x", x);
  const ScalarType dtype = x.scalar_type();
  if (detail::is_exact(dtype)) return copy_of(call, x, dtype, options.out);
  const ScalarType part = to_real_type(dtype);
  const double largest = detail::largest_finite(part);
  const auto parts = [&](const Tensor& t) { return part == dtype ? t : detail::as_parts(t); };
  return call.produce(
      options.out, {dtype, x.sizes(), &x, ResultSpec::kStaged, 1}, [&](const Tensor& out) {
        call.map(NanToNum, detail::compute_type(part), parts(out),
                 {parts(x), nan, posinf.value_or(largest), neginf.value_or(-largest)});
      });
}

Tensor tril(const Tensor& x, std::int64_t diagonal, const OpOptions& options) {
  return band("tril", x, INT64_MIN, diagonal, options);
}

Tensor triu(const Tensor& x, std::int64_t diagonal, const OpOptions& options) {
  return band("triu", x, diagonal, INT64_MAX, options);
}

}  // namespace plait
