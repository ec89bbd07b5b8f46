// The norms of <plait/functional.h>.

#include <plait/functional.h>

#include <cfloat>
#include <cmath>

#include "core/src/ops/statistics.h"

namespace plait::functional {
namespace {

using detail::AxisSet;
using detail::is_kernel_float;
using detail::kFloats;
using detail::no_tensor;
using detail::Operation;
using detail::reduced_sizes;
using detail::Temporary;
using detail::term_count;
using enum detail::ElementwiseOp;

void check_eps(const Operation& call, double eps) {
  if (!(eps >= 0 && eps <= FLT_MAX)) {
    call.refuse("eps must be finite and not negative, but is ", eps);
  }
}

/// Sets float64 `factor` to `1 / sqrt(squares / count + eps)`.
void find_factor(const Operation& call, const Tensor& factor, const Tensor& squares, double count,
                 double eps) {
  call.map(Standardize, kFloat64, factor, {squares, 0, 1 / count, eps});
  call.map(Rsqrt, kFloat64, factor, {factor});
}

Operand or_number(const Tensor& tensor, double number) {
  return tensor.defined() ? Operand(tensor) : Operand(number);
}

/// A vector, if it is defined, as these sizes.
Tensor viewed(const Tensor& vector, const Dims& sizes) {
  return vector.defined() ? vector.view(sizes) : vector;
}

Tensor normalize_last_axes(const char* name, bool is_centred, const Tensor& x, const Dims& shape,
                           const Tensor& weight, const Tensor& bias, double eps,
                           const Context& context) {
  Operation call(name, context);
  call.input("x", x, kFloats);
  const Dims sizes = x.sizes();
  if (shape.empty() || shape.size() > sizes.size() ||
      !std::equal(shape.begin(), shape.end(), sizes.end() - shape.size())) {
    call.refuse("the last sizes of ", x, " are not ", shape);
  }
  call.optional_input("weight", weight, shape);
  call.optional_input("bias", bias, shape);
  check_eps(call, eps);
  return call.produce(no_tensor(), {x.dtype(), sizes}, [&](const Tensor& out) {
    const std::int64_t first = x.dim() - std::ssize(shape);
    const auto suits = [](const Tensor& t) { return !t.defined() || is_kernel_float(t.dtype()); };
    if (suits(x) && suits(weight) && suits(bias)) {
      const auto rows = [&](const Tensor& t) {
        return t.defined() ? t.flatten(t.dim() - std::ssize(shape), -1, context) : t;
      };
      if (is_centred) {
        return nn::layer_norm(rows(out), rows(x), rows(weight), rows(bias), eps, context);
      }
      return nn::rms_norm(rows(out), rows(x), rows(weight), eps, context);
    }
    const AxisSet axes = (1U << x.dim()) - (1U << first);
    const Temporary mean(call, kFloat64, reduced_sizes(x, axes));
    const Temporary factor(call, kFloat64, mean->sizes());
    if (is_centred) {
      find_moments(call, *mean, *factor, x, axes);
    } else {
      call.reduce(detail::Reduction::SumOfSquares, kFloat64, *factor, x, axes);
    }
    find_factor(call, *factor, *factor, term_count(x, axes), eps);
    call.write_dense(out, kFloat64, [&](const Tensor& wide) {
      call.map(Standardize, kFloat64, wide, {x, is_centred ? Operand(*mean) : 0, *factor, 0});
      call.map(Standardize, kFloat64, wide, {wide, 0, or_number(weight, 1), or_number(bias, 0)});
    });
  });
}

Tensor scale_to_unit(const char* name, const Tensor& x, double p, std::int64_t dim, double eps,
                     const Context& context) {
  Operation call(name, context);
  call.input("x", x, kFloats | detail::kComplexes);
  const AxisSet axes = call.axes(x, dim);
  check_eps(call, eps);
  if (std::isnan(p)) call.refuse("the order of the norm of ", x, " is NaN");
  return call.produce(no_tensor(), {x.dtype(), x.sizes(), &x}, [&](const Tensor& out) {
    if (p == 2 && is_kernel_float(x.dtype()) && x.dim() > 0 && x.stride(dim) == 1) {
      return nn::l2_normalize(out.transpose(dim, -1), x.transpose(dim, -1), eps, context);
    }
    const Temporary norms(call, kFloat64, reduced_sizes(x, axes), &x);
    find_norm(call, *norms, x, axes, p);
    call.map(Maximum, kFloat64, *norms, {*norms, eps});
    // The norm of float32 values need not be one.
    call.map(Div, is_complex_type(x.dtype()) ? kComplex128 : kFloat64, out, {x, *norms});
  });
}

void check_channels(Operation& call, const Tensor& x, const Tensor& weight, const Tensor& bias,
                    double eps) {
  call.input("x", x, kFloats);
  call.rank("x", x, 2, kMaxRank - 1, "[N, C, ..]");
  call.optional_input("weight", weight, x.size(1));
  call.optional_input("bias", bias, x.size(1));
  check_eps(call, eps);
}

}  // namespace

Tensor layer_norm(const Tensor& x, const Dims& normalized_shape, const Tensor& weight,
                  const Tensor& bias, double eps, const Context& context) {
  return normalize_last_axes("layer_norm", true, x, normalized_shape, weight, bias, eps, context);
}

Tensor rms_norm(const Tensor& x, const Dims& normalized_shape, const Tensor& weight, double eps,
                const Context& context) {
  return normalize_last_axes("rms_norm", false, x, normalized_shape, weight, {}, eps, context);
}

Tensor normalize(const Tensor& x, double p, std::int64_t dim, double eps, const Context& context) {
  return scale_to_unit("normalize", x, p, dim, eps, context);
}

Tensor l2_normalize(const Tensor& x, double eps, const Context& context) {
  return scale_to_unit("l2_normalize", x, 2, -1, eps, context);
}

Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight, const Tensor& bias, double eps, const Context& context) {
  Operation call("batch_norm", context);
  check_channels(call, x, weight, bias, eps);
  if (!running_mean.defined() || !running_var.defined()) {
    call.refuse("needs the running mean and variance of ", x);
  }
  call.optional_input("running_mean", running_mean, x.size(1));
  call.optional_input("running_var", running_var, x.size(1));
  return call.produce(no_tensor(), {x.dtype(), x.sizes(), &x}, [&](const Tensor& out) {
    const ScalarType type = detail::compute_type(x.dtype());
    const Dims channels = detail::with_size(Dims::filled(x.dim(), 1), 1, x.size(1));
    const Temporary factor(call, kFloat64, x.size(1));
    find_factor(call, *factor, running_var, 1, eps);
    const Temporary scale(call, type, x.size(1));
    call.map(Mul, kFloat64, *scale, {*factor, or_number(weight, 1)});
    call.map(Standardize, type, out,
             {x, running_mean.view(channels), scale->view(channels),
              or_number(viewed(bias, channels), 0)});
  });
}

Tensor group_norm(const Tensor& x, std::int64_t groups, const Tensor& weight, const Tensor& bias,
                  double eps, const Context& context) {
  Operation call("group_norm", context);
  check_channels(call, x, weight, bias, eps);
  if (groups < 1 || x.size(1) % groups != 0) {
    call.refuse("the channels of ", x, " do not make ", groups, " groups");
  }
  return call.produce(no_tensor(), {x.dtype(), x.sizes(), &x}, [&](const Tensor& out) {
    Dims sizes = {x.size(0), groups, x.size(1) / groups};
    Dims channels = detail::with_size(sizes, 0, 1);
    for (std::int64_t d = 2; d < x.dim(); ++d) {
      sizes.push_back(x.size(d));
      channels.push_back(1);
    }
    const Tensor grouped = x.view(sizes);
    const AxisSet axes = (1U << grouped.dim()) - 4;
    const Temporary mean(call, kFloat64, reduced_sizes(grouped, axes));
    const Temporary factor(call, kFloat64, mean->sizes());
    find_moments(call, *mean, *factor, grouped, axes);
    find_factor(call, *factor, *factor, term_count(grouped, axes), eps);

    const ScalarType type = detail::compute_type(x.dtype());
    const Dims each = detail::with_size(channels, 0, x.size(0));
    const Temporary centre(call, type, each);
    const Temporary scale(call, type, each);
    const Temporary shift(call, type, each);
    call.copy(*centre, *mean);
    call.map(Mul, kFloat64, *scale, {*factor, or_number(viewed(weight, channels), 1)});
    // The shift makes up for the rounding of the mean.
    call.map(Standardize, kFloat64, *shift,
             {*centre, *mean, *scale, or_number(viewed(bias, channels), 0)});
    call.map(Standardize, type, out.view(sizes), {grouped, *centre, *scale, *shift});
  });
}

}  // namespace plait::functional
