// From a reduction over any axes to plans, each of which has one.

#include "core/src/ops/operation.h"

namespace plait::detail {
namespace {

/// The same elements, with those of `axes` joined that are evenly spaced together. Each axis that
/// joined another has size 1. If the order matters, only neighbours join.
Tensor merged(const Tensor& x, AxisSet axes, bool keeps_order) {
  Dims sizes = x.sizes();
  const Dims strides = x.strides();
  for (bool changed = axes.count() > 1; std::exchange(changed, false);) {
    for (std::size_t outer = 0; outer < sizes.size(); ++outer) {
      for (std::size_t inner = keeps_order ? outer + 1 : 0; inner < sizes.size(); ++inner) {
        if (inner == outer || !axes[outer] || !axes[inner] || sizes[outer] == 1 ||
            sizes[inner] == 1)
          continue;
        LoopAxis<1> joint = {sizes[outer], {strides[outer]}};
        if (merge_axes(joint, {sizes[inner], {strides[inner]}})) {
          sizes[inner] = joint.size;
          sizes[outer] = 1;
          changed = true;
        }
        if (keeps_order) break;
      }
    }
  }
  return x.as_strided(sizes, strides);
}

}  // namespace

void Operation::reduce(Reduction op, ScalarType type, const Tensor& out, const Tensor& x,
                       AxisSet axes, const Tensor& centre) const {
  if (out.numel() == 0) return;
  if (x.numel() == 0) {  // of the extremes, only those of bool are defined then
    out.fill_(op == Reduction::Product || op == Reduction::Smallest, context_);
    return;
  }
  if (x.dim() == 0) {
    const auto widened = [](const Tensor& t) { return t.defined() ? t.unsqueeze(0) : t; };
    return reduce(op, type, widened(out), widened(x), 1, widened(centre));
  }
  const Tensor terms = merged(x, axes, gives_index(op));
  std::int64_t longest = -1;
  for (std::int64_t d = 0; d < x.dim(); ++d) {
    if (axes[d] && (longest < 0 || terms.size(d) >= terms.size(longest))) longest = d;
  }
  const std::int64_t length = terms.size(longest);
  const auto reduce_longest = [&](const Tensor& totals) {
    run(ReducePlan{op, type, RowLoop<3>({&totals, &terms, &centre}, 1, longest - x.dim()), length},
        {&totals, &terms, &centre});
  };
  if (out.numel() * length == x.numel()) return reduce_longest(out);

  if (gives_index(op)) {  // with the axes last and dense, they join
    Dims order;
    for (const bool is_reduced : {false, true}) {
      for (std::int64_t d = 0; d < x.dim(); ++d) {
        if (axes[d] == is_reduced) order.push_back(d);
      }
    }
    const Temporary dense(*this, x.permute(order), x.scalar_type());
    return reduce(op, type, out.permute(order), *dense,
                  ((1U << axes.count()) - 1) << (x.dim() - axes.count()));
  }
  const Temporary partial(*this, total_type(op, type), with_size(terms.sizes(), longest, 1),
                          &terms);
  reduce_longest(*partial);
  reduce(op_info(op).is_wide ? Reduction::Sum : op, partial->scalar_type(), out, *partial, axes);
}

Scalar Operation::total(Reduction op, ScalarType type, const Tensor& x) const {
  const Temporary result(*this, total_type(op, type), Dims::filled(x.dim(), 1));
  reduce(op, type, *result, x, axes(x, {}));
  return result->item(context_);
}

}  // namespace plait::detail
