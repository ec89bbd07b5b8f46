// The functions of <plait/nn/ops.h> that are single steps of <plait/ops.h>, with their own checks.

#include <plait/nn/ops.h>

#include "core/src/nn/call.h"

namespace plait::nn {
namespace {

using detail::Aliasing;
using detail::Call;
using detail::DtypeRule;
using detail::ElementwiseOp;
using detail::Operation;
using detail::Reduction;
using detail::TensorAccess;

void activate(ElementwiseOp op, const Tensor& out, const Tensor& x, const Context& context) {
  const Call call(op_info(op).name, out);
  call.input("x", x, DtypeRule::Floats, Aliasing::MayBeOutput);
  call.output_sizes(TensorAccess::sizes(x));
  Operation(op_info(op).name, context).map(op, kFloat32, out, {x});
}

void combine(ElementwiseOp op, const Tensor& out, const Tensor& a, const Tensor& b,
             const Context& context) {
  const Call call(op_info(op).name, out);
  call.input("a", a, DtypeRule::Floats, Aliasing::MayBeOutput);
  call.input("b", b, DtypeRule::Floats, Aliasing::MayBeOutput);
  call.broadcasts("a", a, TensorAccess::sizes(out));
  call.broadcasts("b", b, TensorAccess::sizes(out));
  Operation(op_info(op).name, context).map(op, kFloat32, out, {a, b});
}

void reduce(const Call& call, const Operation& steps, Reduction op, const Tensor& out,
            const Tensor& x, std::int64_t dim) {
  const auto axis = static_cast<std::int64_t>(TensorAccess::axis(steps.name(), x, dim));
  Dims sizes;
  for (std::int64_t d = 0; d < x.dim(); ++d) {
    if (d != axis) sizes.push_back(x.size(d));
  }
  const Tensor squeezed = out.dim() == x.dim() ? out.squeeze(axis) : out;
  if (squeezed.sizes() != sizes) call.output_sizes(sizes);
  steps.reduce(op, kFloat32, squeezed.unsqueeze(axis), x, 1U << axis);
}

}  // namespace

void add(const Tensor& out, const Tensor& a, const Tensor& b, const Context& context) {
  combine(ElementwiseOp::Add, out, a, b, context);
}

void mul(const Tensor& out, const Tensor& a, const Tensor& b, const Context& context) {
  combine(ElementwiseOp::Mul, out, a, b, context);
}

void silu(const Tensor& out, const Tensor& x, const Context& context) {
  activate(ElementwiseOp::Silu, out, x, context);
}

void gelu(const Tensor& out, const Tensor& x, const GeluOptions& options, const Context& context) {
  activate(options.approximate ? ElementwiseOp::GeluTanh : ElementwiseOp::Gelu, out, x, context);
}

void sum(const Tensor& out, const Tensor& x, std::int64_t dim, const Context& context) {
  const Call call("sum", out);
  call.input("x", x);
  reduce(call, {"sum", context}, Reduction::Sum, out, x, dim);
}

void argmax(const Tensor& out, const Tensor& x, const Context& context) {
  const Call call("argmax", out, DtypeRule::Int64);
  call.input("x", x);
  call.rank("x", x, 1, kMaxRank, "[.., D]");
  if (x.size(-1) == 0) call.refuse("the rows of x ", x, " are empty, so none has a largest value");
  reduce(call, {"argmax", context}, Reduction::ArgLargest, out, x, -1);
}

}  // namespace plait::nn
