#include <plait/nn/ops.h>

#include "core/src/backend/backend.h"
#include "core/src/matmul/plan.h"
#include "core/src/nn/call.h"

namespace plait::nn {

void linear(const Tensor& out, const Tensor& x, const Tensor& weight, const Tensor& bias,
            const Context& context) {
  const detail::Call call("linear", out);
  call.input("x", x);
  call.input("weight", weight);
  call.rank("x", x, 1, kMaxRank, "[.., K]");
  call.depth("x", x);
  call.rank("weight", weight, 2, 2, "[N, K]");
  if (weight.size(1) != x.size(-1)) {
    call.refuse("x ", x, " needs a weight of [N, ", x.size(-1), "], not ", weight,
                weight.size(0) == x.size(-1) ? "; pass weight.transpose(0, 1)" : "");
  }
  call.output_sizes(detail::with_size(x.sizes(), -1, weight.size(0)));
  call.optional_vector("bias", bias, weight.size(0));
  if (out.numel() == 0) return;
  execute(detail::LinearPlan{detail::RowLoop<2>({&out, &x}), weight.size(0), weight.size(1),
                             detail::first_matrix(weight), detail::first_row(bias)},
          {"linear", {&out, &x, &weight, &bias}, context});
}

}  // namespace plait::nn
