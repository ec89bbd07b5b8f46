#include <plait/nn/ops.h>

#include <cfloat>

#include "core/src/backend/backend.h"
#include "core/src/nn/call.h"
#include "core/src/nn/plan.h"

namespace plait::nn {
namespace {

using detail::Normalization;

void normalize(Normalization op, const Tensor& out, const Tensor& x, const Tensor& weight,
               const Tensor& bias, double eps, const Context& context) {
  const detail::Call call(name_of(op), out);
  call.rows_like_output(x);
  call.optional_vector("weight", weight, x.size(-1));
  call.optional_vector("bias", bias, x.size(-1));
  if (!(eps >= 0 && eps <= FLT_MAX)) {
    call.refuse("eps must be finite and not negative, but is ", eps);
  }
  if (out.numel() == 0) return;
  execute(detail::NormalizePlan{op, detail::RowLoop<2>({&out, &x}), x.size(-1), eps,
                                detail::first_row(weight), detail::first_row(bias)},
          {name_of(op), {&out, &x, &weight, &bias}, context});
}

}  // namespace

void layer_norm(const Tensor& out, const Tensor& x, const Tensor& weight, const Tensor& bias,
                double eps, const Context& context) {
  normalize(Normalization::LayerNorm, out, x, weight, bias, eps, context);
}

void rms_norm(const Tensor& out, const Tensor& x, const Tensor& weight, double eps,
              const Context& context) {
  normalize(Normalization::RmsNorm, out, x, weight, {}, eps, context);
}

void l2_normalize(const Tensor& out, const Tensor& x, double eps, const Context& context) {
  normalize(Normalization::L2Normalize, out, x, {}, {}, eps, context);
}

void softmax(const Tensor& out, const Tensor& x, const Context& context) {
  normalize(Normalization::Softmax, out, x, {}, {}, 0, context);
}

}  // namespace plait::nn
