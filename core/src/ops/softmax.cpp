#include <plait/ops/reduce.h>

#include "core/src/nn/plan.h"
#include "core/src/ops/statistics.h"

namespace plait {
namespace {

using detail::Normalization;
using detail::Operation;
using detail::reduced_sizes;
using detail::Reduction;
using detail::Temporary;
using enum detail::ElementwiseOp;

// Shorter rows cost more in calls than it does to pass over all of them several times.
constexpr std::int64_t kLongRow = 32;

void normalize_in_passes(const Operation& call, Normalization op, const Tensor& out,
                         const Tensor& x, detail::AxisSet axes) {
  const ScalarType type = detail::compute_type(detail::floating(x.dtype()));
  const Temporary peaks(call, type, reduced_sizes(x, axes), &x);
  const Temporary sums(call, type, peaks->sizes(), &x);
  std::optional<Temporary> apart;
  const bool is_own = op == Normalization::Softmax && out.dtype() == type;
  const Tensor& terms = is_own ? out : *apart.emplace(call, type, x.sizes(), &x);
  call.reduce(Reduction::Largest, type, *peaks, x, axes);
  call.map(ExpDifference, type, terms, {x, *peaks});
  call.reduce(Reduction::Sum, type, *sums, terms, axes);
  if (op == Normalization::Softmax) return call.map(Div, type, out, {terms, *sums});
  call.map(Log, type, *sums, {*sums});
  call.map(Neg, type, *sums, {*sums});
  call.map(Standardize, type, out, {x, *peaks, 1, *sums});
}

Tensor normalize(Normalization op, const Tensor& x, std::int64_t dim, const OpOptions& options) {
  Operation call(name_of(op), options.context);
  call.input("x", x, detail::kReals);
  const std::int64_t axis = call.axis(x, dim);
  const bool has_rows = x.dim() > 0 && x.size(axis) >= kLongRow && x.stride(axis) == 1;
  return call.produce(
      options.out, {detail::floating(x.dtype()), x.sizes(), &x, detail::ResultSpec::kConverted, 1},
      [&](const Tensor& out) {
        if (!has_rows || !detail::is_kernel_float(x.dtype()) ||
            !detail::is_kernel_float(out.dtype())) {
          return normalize_in_passes(call, op, out, x, call.axes(x, dim));
        }
        call.run(
            detail::NormalizePlan{
                op, detail::RowLoop<2>({&out, &x}, 0, axis - x.dim()), x.size(axis), 0, {}, {}},
            {&out, &x});
      });
}

}  // namespace

Tensor softmax(const Tensor& x, std::int64_t dim, const OpOptions& options) {
  return normalize(Normalization::Softmax, x, dim, options);
}

Tensor log_softmax(const Tensor& x, std::int64_t dim, const OpOptions& options) {
  return normalize(Normalization::LogSoftmax, x, dim, options);
}

}  // namespace plait
