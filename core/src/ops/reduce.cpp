#include <plait/ops/reduce.h>

#include <cmath>

#include "core/src/ops/promotion.h"
#include "core/src/ops/statistics.h"

namespace plait {
namespace {

using detail::AxisSet;
using detail::compute_type;
using detail::DtypeSet;
using detail::floating;
using detail::Operation;
using detail::reduced_sizes;
using detail::Reduction;
using detail::ResultSpec;
using detail::Temporary;
using detail::term_count;
using enum detail::ElementwiseOp;

/// The checks of a reduction, and the sizes of its result.
class Reducing : public Operation {
 public:
  Reducing(const char* name, const Tensor& x, const Dims& dims, const OpOptions& options,
           DtypeSet accepted = detail::kNumbers)
      : Operation(name, options.context), x_(x), out_(options.out) {
    input("x", x, accepted);
    axes = Operation::axes(x, dims);
  }

  void refuse_empty_axis() const {
    if (term_count(x_, axes) == 0)
      refuse(x_, " is empty along an axis to reduce, so there is no such value");
  }

  /// What `write` gets has size 1 along the axes.
  template <class Write>
  Tensor produce(ScalarType dtype, bool keepdim, const Write& write,
                 ResultSpec::Dtypes dtypes = ResultSpec::kConverted) {
    Dims sizes;
    for (std::int64_t d = 0; d < x_.dim(); ++d) {
      if (keepdim || !axes[d]) sizes.push_back(axes[d] ? 1 : x_.size(d));
    }
    return Operation::produce(out_, {dtype, sizes, nullptr, dtypes},
                              [&](const Tensor& out) { write(out.view(reduced_sizes(x_, axes))); });
  }

  /// For one that is a single step.
  Tensor produce(Reduction op, ScalarType read_as, ScalarType dtype, bool keepdim) {
    const ScalarType type = compute_type(read_as, op_info(op).types);
    return produce(
        dtype, keepdim, [&](const Tensor& out) { reduce(op, type, out, x_, axes); },
        gives_index(op) ? ResultSpec::kRequired : ResultSpec::kConverted);
  }

  AxisSet axes;

 private:
  const Tensor& x_;
  const Tensor& out_;
};

ScalarType sum_dtype(ScalarType dtype) { return detail::total_type(Reduction::Sum, dtype); }

Tensor extreme(const char* name, Reduction op, const Tensor& x, const Dims& dims, bool keepdim,
               const OpOptions& options) {
  Reducing call(name, x, dims, options, detail::kReals);
  call.refuse_empty_axis();
  return call.produce(op, x.dtype(), gives_index(op) ? kInt64 : x.dtype(), keepdim);
}

Tensor spread(const char* name, bool is_root, const Tensor& x, const Dims& dims, double correction,
              bool keepdim, const OpOptions& options) {
  Reducing call(name, x, dims, options);
  return call.produce(to_real_type(floating(x.dtype())), keepdim, [&](const Tensor& out) {
    const Temporary mean(call, kFloat64, out.sizes());
    const Temporary squares(call, kFloat64, out.sizes());
    if (is_complex_type(x.dtype())) {
      const Temporary imaginary(call, kFloat64, out.sizes());
      find_moments(call, *mean, *squares, detail::as_parts(x).select(-1, 0), call.axes);
      find_moments(call, *mean, *imaginary, detail::as_parts(x).select(-1, 1), call.axes);
      call.map(Add, kFloat64, *squares, {*squares, *imaginary});
    } else {
      find_moments(call, *mean, *squares, x, call.axes);
    }
    const double freedom = std::max(term_count(x, call.axes) - correction, 0.0);
    call.map(Div, kFloat64, is_root ? *squares : out, {*squares, freedom});
    if (is_root) call.map(Sqrt, kFloat64, out, {*squares});
  });
}

}  // namespace

Dims detail::reduced_sizes(const Tensor& x, AxisSet axes) {
  Dims sizes = x.sizes();
  for (std::size_t d = 0; d < sizes.size(); ++d) sizes[d] = axes[d] ? 1 : sizes[d];
  return sizes;
}

double detail::term_count(const Tensor& x, AxisSet axes) {
  std::int64_t count = 1;
  for (std::int64_t d = 0; d < x.dim(); ++d) count *= axes[d] ? x.size(d) : 1;
  return static_cast<double>(count);
}

void detail::find_moments(const Operation& call, const Tensor& mean, const Tensor& squares,
                          const Tensor& x, AxisSet axes) {
  call.reduce(Reduction::WideSum, float_type(x.dtype()), mean, x, axes);
  call.map(Div, kFloat64, mean, {mean, term_count(x, axes)});
  call.reduce(Reduction::SumOfSquares, float_type(x.dtype()), squares, x, axes, mean);
}

void detail::find_norm(const Operation& call, const Tensor& out, const Tensor& x, AxisSet axes,
                       double p) {
  const bool is_complex = is_complex_type(x.dtype());
  const ScalarType type = float_type(to_real_type(x.dtype()));
  const Temporary totals(call, kFloat64, out.sizes());
  if (p == 2) {
    const auto parts = [&](const Tensor& t) { return is_complex ? t.unsqueeze(-1) : t; };
    call.reduce(Reduction::SumOfSquares, type, parts(*totals), is_complex ? as_parts(x) : x,
                is_complex ? axes | AxisSet(1U << x.dim()) : axes);
    return call.map(Sqrt, kFloat64, out, {*totals});
  }
  const bool has_powers = p != 0 && p != 1 && !std::isinf(p);
  const Temporary terms(call, has_powers ? kFloat64 : type, x.sizes(), &x);
  const ScalarType read_as = is_complex ? compute_type(x.dtype()) : type;
  if (p == 0) {
    call.map(Ne, read_as, *terms, {x, 0});
  } else {
    call.map(Abs, read_as, *terms, {x});
  }
  if (!has_powers) {
    const Reduction op = !std::isinf(p) ? Reduction::WideSum
                         : p > 0        ? Reduction::Largest
                                        : Reduction::Smallest;
    return call.reduce(op, type, out, *terms, axes);
  }
  call.map(Pow, kFloat64, *terms, {*terms, p});
  call.reduce(Reduction::Sum, kFloat64, *totals, *terms, axes);
  call.map(Pow, kFloat64, out, {*totals, 1 / p});
}

Tensor sum(const Tensor& x, const Dims& dims, bool keepdim, const OpOptions& options) {
  Reducing call("sum", x, dims, options);
  return call.produce(Reduction::Sum, x.dtype(), sum_dtype(x.dtype()), keepdim);
}

Tensor prod(const Tensor& x, const Dims& dims, bool keepdim, const OpOptions& options) {
  Reducing call("prod", x, dims, options);
  return call.produce(Reduction::Product, x.dtype(), sum_dtype(x.dtype()), keepdim);
}

Tensor amax(const Tensor& x, const Dims& dims, bool keepdim, const OpOptions& options) {
  return extreme("amax", Reduction::Largest, x, dims, keepdim, options);
}

Tensor amin(const Tensor& x, const Dims& dims, bool keepdim, const OpOptions& options) {
  return extreme("amin", Reduction::Smallest, x, dims, keepdim, options);
}

Tensor argmax(const Tensor& x, const Dims& dims, bool keepdim, const OpOptions& options) {
  return extreme("argmax", Reduction::ArgLargest, x, dims, keepdim, options);
}

Tensor argmin(const Tensor& x, const Dims& dims, bool keepdim, const OpOptions& options) {
  return extreme("argmin", Reduction::ArgSmallest, x, dims, keepdim, options);
}

Tensor any(const Tensor& x, const Dims& dims, bool keepdim, const OpOptions& options) {
  return Reducing("any", x, dims, options).produce(Reduction::Largest, kBool, kBool, keepdim);
}

Tensor all(const Tensor& x, const Dims& dims, bool keepdim, const OpOptions& options) {
  return Reducing("all", x, dims, options).produce(Reduction::Smallest, kBool, kBool, keepdim);
}

Tensor mean(const Tensor& x, const Dims& dims, bool keepdim, const OpOptions& options) {
  Reducing call("mean", x, dims, options);
  const bool is_exact = detail::is_exact(x.dtype());
  // A sum of the longest integers could wrap.
  const ScalarType type = is_exact && x.element_size() == 8 ? kFloat64 : compute_type(x.dtype());
  return call.produce(floating(x.dtype()), keepdim, [&](const Tensor& out) {
    const ScalarType quotient = is_exact ? kFloat64 : type;
    std::optional<Temporary> wider;
    const Tensor& sums =
        out.dtype() == quotient ? out : *wider.emplace(call, quotient, out.sizes());
    call.reduce(Reduction::Sum, type, sums, x, call.axes);
    call.map(Div, quotient, out, {sums, term_count(x, call.axes)});
  });
}

Tensor var(const Tensor& x, const Dims& dims, double correction, bool keepdim,
           const OpOptions& options) {
  return spread("var", false, x, dims, correction, keepdim, options);
}

Tensor stddev(const Tensor& x, const Dims& dims, double correction, bool keepdim,
              const OpOptions& options) {
  return spread("std", true, x, dims, correction, keepdim, options);
}

Tensor norm(const Tensor& x, double p, const Dims& dims, bool keepdim, const OpOptions& options) {
  Reducing call("norm", x, dims, options);
  if (std::isnan(p)) call.refuse("the order of the norm of ", x, " is NaN");
  if (p < 0 || std::isinf(p)) call.refuse_empty_axis();
  return call.produce(to_real_type(floating(x.dtype())), keepdim,
                      [&](const Tensor& out) { find_norm(call, out, x, call.axes, p); });
}

Tensor logsumexp(const Tensor& x, const Dims& dims, bool keepdim, const OpOptions& options) {
  Reducing call("logsumexp", x, dims, options, detail::kReals);
  const ScalarType type = compute_type(floating(x.dtype()));
  return call.produce(floating(x.dtype()), keepdim, [&](const Tensor& out) {
    const Temporary peaks(call, type, out.sizes());
    const Temporary sums(call, type, out.sizes());
    const Temporary terms(call, type, x.sizes(), &x);
    call.reduce(Reduction::Largest, type, *peaks, x, call.axes);
    call.map(NanToNum, type, *peaks, {*peaks, 0, 0, 0});  // infinity less itself is NaN
    call.map(ExpDifference, type, *terms, {x, *peaks});
    call.reduce(Reduction::Sum, type, *sums, *terms, call.axes);
    call.map(Log, type, *sums, {*sums});
    call.map(Add, type, out, {*sums, *peaks});
  });
}

Tensor cumsum(const Tensor& x, std::int64_t dim, const OpOptions& options) {
  Operation call("cumsum", options.context);
  call.input("x", x);
  const std::int64_t axis = call.axis(x, dim);
  const ScalarType dtype = sum_dtype(x.dtype());
  return call.produce(
      options.out, {dtype, x.sizes(), nullptr, ResultSpec::kConverted, 1}, [&](const Tensor& out) {
        const ScalarType type = compute_type(dtype);
        const std::int64_t length = detail::with_an_axis(x).size(axis);
        const auto inner = static_cast<std::int64_t>(term_count(x, ~0U << axis << 1));
        call.write_dense(out, type, [&](const Tensor& dense) {
          const bool is_ready = x.dtype() == type && x.is_contiguous();
          if (!is_ready) call.copy(dense, x);
          const Tensor& terms = is_ready ? x : dense;
          call.run(detail::ScanPlan{type == kUInt64 ? kInt64 : to_real_type(type),
                                    detail::TensorAccess::data(dense),
                                    detail::TensorAccess::data(terms), x.numel() / length / inner,
                                    length, is_complex_type(type) ? 2 * inner : inner},
                   {&dense, &terms});
        });
      });
}

}  // namespace plait
