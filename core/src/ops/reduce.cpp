#include <plait/nn/ops.h>

#include "core/src/backend/backend.h"
#include "core/src/ops/call.h"
#include "core/src/ops/plan.h"

namespace plait {
namespace {

using detail::Call;
using detail::Reduction;

Call checked_call(Reduction op, const Tensor& out, const Tensor& x) {
  const Call call(op_info(op).name, out, op_info(op).output);
  call.input("x", x, op_info(op).input);
  return call;
}

void reduce(const Call& call, Reduction op, const Tensor& out, const Tensor& x, std::int64_t dim,
            const Context& context) {
  const char* const name = op_info(op).name;
  const auto axis = static_cast<std::int64_t>(detail::TensorAccess::axis(name, x, dim));
  Dims sizes;
  for (std::int64_t d = 0; d < x.dim(); ++d) {
    if (d != axis) sizes.push_back(x.size(d));
  }
  const Tensor squeezed = out.dim() == x.dim() ? out.squeeze(axis) : out;
  if (squeezed.sizes() != sizes) call.output_sizes(sizes);
  if (out.numel() == 0) return;
  const Tensor result = squeezed.unsqueeze(axis);
  execute(
      detail::ReducePlan{op, detail::RowLoop<2>({&result, &x}, 1, axis - x.dim()), x.size(axis)},
      {name, {&out, &x}, context});
}

}  // namespace

void nn::sum(const Tensor& out, const Tensor& x, std::int64_t dim, const Context& context) {
  reduce(checked_call(Reduction::Sum, out, x), Reduction::Sum, out, x, dim, context);
}

void nn::argmax(const Tensor& out, const Tensor& x, const Context& context) {
  const Call call = checked_call(Reduction::Argmax, out, x);
  call.rank("x", x, 1, kMaxRank, "[.., D]");
  if (x.size(-1) == 0) call.refuse("the rows of x ", x, " are empty, so none has a largest value");
  reduce(call, Reduction::Argmax, out, x, -1, context);
}

}  // namespace plait
