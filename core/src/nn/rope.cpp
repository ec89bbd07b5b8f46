#include <plait/nn/ops.h>

#include <cmath>
#include <span>

#include "core/src/backend/backend.h"
#include "core/src/nn/call.h"
#include "core/src/nn/plan.h"

namespace plait::nn {

void rope(const Tensor& out, const Tensor& x, const Tensor& positions, const RopeOptions& options,
          const Context& context) {
  const detail::Call call("rope", out);
  call.rows_like_output(x);
  if (x.size(-1) % 2 != 0) call.refuse("the last size of x ", x, " must be even, to form pairs");
  call.input("positions", positions, detail::DtypeRule::Indices);
  const Dims sizes = x.sizes();
  call.broadcasts("positions", positions, std::span(sizes.data(), sizes.size() - 1));
  if (!(options.theta > 0 && std::isfinite(options.theta))) {
    call.refuse("theta must be finite and positive, but is ", options.theta);
  }
  const Tensor& divisors = options.divisors;
  if (divisors.defined()) {
    call.input("divisors", divisors);
    if (divisors.dtype() != kFloat32 || divisors.sizes() != Dims{x.size(-1) / 2}) {
      call.refuse("divisors is ", divisors, " but must be float32, with one for each pair of ", x);
    }
  }
  if (out.numel() == 0) return;
  const Tensor column = positions.unsqueeze(-1);
  execute(detail::RopePlan{detail::RowLoop<3>({&out, &x, &column}, 2), x.size(-1) / 2,
                           options.theta, options.interleaved, detail::first_matrix(divisors).first,
                           options.magnitude},
          {"rope", {&out, &x, &positions, &divisors}, context});
}

}  // namespace plait::nn
