#include <plait/nn/ops.h>

#include "core/src/backend/backend.h"
#include "core/src/ops/call.h"
#include "core/src/ops/plan.h"

namespace plait {
namespace {

using detail::Aliasing;
using detail::ElementwiseOp;
using detail::TensorAccess;

/// `b` is undefined for an operation with one input.
void apply(ElementwiseOp op, const Tensor& out, const Tensor& a, const Tensor& b,
           const Context& context) {
  const detail::OpInfo info = op_info(op);
  const detail::Call call(info.name, out, info.output);
  const Dims& sizes = TensorAccess::sizes(out);
  if (info.arity == 1) {
    call.input("x", a, info.input, Aliasing::MayBeOutput);
    call.output_sizes(TensorAccess::sizes(a));
  } else {
    call.input("a", a, info.input, Aliasing::MayBeOutput);
    call.input("b", b, info.input, Aliasing::MayBeOutput);
    call.broadcasts("a", a, sizes);
    call.broadcasts("b", b, sizes);
  }
  if (out.numel() == 0) return;
  execute(detail::ElementwisePlan{op, {sizes, {&out, &a, &b}}},
          {info.name, {&out, &a, &b}, context});
}

}  // namespace

#define PLAIT_Plain1(op, name)                                                \
  void nn::name(const Tensor& out, const Tensor& x, const Context& context) { \
    apply(ElementwiseOp::op, out, x, {}, context);                            \
  }
#define PLAIT_Plain2(op, name)                                                                 \
  void nn::name(const Tensor& out, const Tensor& a, const Tensor& b, const Context& context) { \
    apply(ElementwiseOp::op, out, a, b, context);                                              \
  }
#define PLAIT_Options1(op, name)
#define PLAIT_ROW(op, name, arity, rule, entry, ...) PLAIT_##entry##arity(op, name)
PLAIT_FOR_EACH_ELEMENTWISE_OP(PLAIT_ROW)

void nn::gelu(const Tensor& out, const Tensor& x, const GeluOptions& options,
              const Context& context) {
  apply(options.approximate ? ElementwiseOp::GeluTanh : ElementwiseOp::Gelu, out, x, {}, context);
}

}  // namespace plait
