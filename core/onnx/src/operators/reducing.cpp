#include "formulas.h"

namespace plait::onnx {
namespace {

using Reduction = Tensor (*)(const Tensor&, const Dims&, bool, const OpOptions&);

/// With no axes to reduce, what comes before and after the reduction is still done.
Tensor reduce(Call& c, const Term& x, Reduction reduction, Unary after = nullptr) {
  const Dims axes = checked_axes(c.ints(1, "axes"), x.dim());
  const Term total = axes.empty() && c.flag("noop_with_empty_axes")
                         ? c(reduction(x.unsqueeze(0), 0, false, c.options))
                         : c(reduction(x, axes, c.flag("keepdims", true), c.options));
  return (after != nullptr ? total.map(after) : total).to(c.placed(0).dtype());
}

/// So that integers keep their digits through a quotient or a root.
Term as_floats(const Term& x) { return is_floating_type(x.dtype()) ? x.widened() : x.to(kFloat64); }

Term squares(const Term& x) { return x * x; }

/// Of no elements, it is the value that every other would pass.
template <bool kIsLargest>
Tensor extreme(const Tensor& x, const Dims& axes, bool keepdim, const OpOptions& options) {
  if (x.numel() > 0) return (kIsLargest ? amax : amin)(x, axes, keepdim, options);
  const Term sums(sum(x, axes, keepdim, options), options);
  if (is_floating_type(x.dtype())) return sums + (kIsLargest ? -INFINITY : INFINITY);
  if (x.dtype() == kBool) return sums + !kIsLargest;
  const std::uint64_t largest =
      UINT64_MAX >> (64 - 8 * x.element_size() + is_signed_type(x.dtype()));
  return sums + static_cast<std::int64_t>(kIsLargest ? ~largest : largest);
}

Tensor place_of(Call& c, Reduction reduction) {
  const Term x = c[0];
  const std::int64_t axis = c.axis(x.dim(), 0);
  const bool keeps = c.flag("keepdims", true);
  if (!c.flag("select_last_index")) return reduction(x, axis, keeps, c.options);
  return x.size(axis) - 1 - c(reduction(x.flip(axis), axis, keeps, c.options));
}

Tensor hardmax(const Tensor& x, std::int64_t axis, const OpOptions& options) {
  if (x.numel() == 0) return x;
  const Tensor none =
      zeros_like(x, {.allocator = options.context.allocator, .stream = options.context.stream});
  return scatter(none, axis, argmax(x, axis, true, options), 1, options);
}

/// The largest term is left out of the sum, so that a probability near 1 keeps its logarithm's
/// digits.
Tensor fine_log_softmax(const Tensor& given, std::int64_t axis, const OpOptions& options) {
  const Term x = Term(given, options).widened();
  if (x.numel() == 0) return given;
  const Tensor peak = argmax(x, axis, true, options);
  const Term shifted = x - gather(x, axis, peak, options);
  const Term terms = shifted.map(exp);
  scatter(terms, axis, peak, 0, {options.context, terms});
  return (shifted - terms.sum(axis).map(log1p)).to(given.dtype());
}

/// `inclusive` goes forwards along the axis that it is given.
Tensor scan(Call& c, std::int64_t axis, const Scalar& identity,
            Term (*inclusive)(const Term&, std::int64_t)) {
  const bool reverses = c.flag("reverse");
  Term y = inclusive(reverses ? c(c[0].flip(axis)) : c[0], axis).to(c.placed(0).dtype());
  if (c.flag("exclusive") && y.numel() > 0) {
    y = c(roll(y, 1, axis, c.options));
    y.select(axis, 0).fill_(identity, c.context);
  }
  return reverses ? y.flip(axis) : y;
}

/// After each round, an entry has taken in twice as many before it.
Term by_doubling(const Term& x, std::int64_t axis, Term (*combined)(const Term&, const Term&)) {
  const Context& context = x.options().context;
  Term y = x.with(x.widened().clone(context));
  for (std::int64_t reach = 1, size = y.size(axis); reach < size && y.numel() > 0; reach *= 2) {
    const Term later = y.narrow(axis, reach, size - reach);
    later.copy_(combined(later, y.narrow(axis, 0, size - reach)), context);
  }
  return y;
}

Term log_add_exp(const Term& a, const Term& b) {
  return a.with(logsumexp(stack({a, b}, 0, a.options().context), 0, false, a.options()));
}

Tensor cumulative_sum(Call& c) {
  return scan(
      c, checked_axis(c.integer(1), c.placed(0).dim()), 0,
      [](const Term& x, std::int64_t axis) { return x.with(cumsum(x, axis, x.options())); });
}

Tensor cumulative_product(Call& c) {
  return scan(c, checked_axis(c.integer(1), c.placed(0).dim()), 1,
              [](const Term& x, std::int64_t axis) {
                return by_doubling(x, axis, [](const Term& a, const Term& b) { return a * b; });
              });
}

Tensor log_cumulative_sum_exp(Call& c) {
  return by_doubling(c[0], c.axis(c.placed(0).dim(), 0), log_add_exp).to(c.placed(0).dtype());
}

Tensor loss(Call& c, const Term& log_probabilities) {
  const Term labels = c[1];
  const Term counts = c.given("ignore_index") ? labels.map(ne, c.integer("ignore_index"))
                                              : c.full(labels.sizes(), true, kBool);
  const Term classes = counts.choose(labels, 0);
  Term weights = counts.to(log_probabilities.dtype());
  if (c.has(2)) weights = weights * index(c[2], {classes}, c.options);
  const Term chosen = c(gather(log_probabilities, 1, classes.unsqueeze(1), c.options)).select(1, 0);
  const Term losses = counts.choose(chosen.map(neg) * weights, 0);
  const int reduction = c.choice("reduction", {"mean", "sum", "none"});
  return reduction == 2   ? losses
         : reduction == 1 ? losses.sum({}, false)
                          : losses.sum({}, false) / weights.sum({}, false);
}

Tensor cross_entropy(Call& c) {
  const Term log_probabilities = c(fine_log_softmax(c[0], 1, c.options));
  c.set(1, log_probabilities);
  return loss(c, log_probabilities);
}

constexpr const char* kAxes = "axes keepdims noop_with_empty_axes";
constexpr const char* kPlace = "axis keepdims select_last_index";

constexpr Operator kOperators[] = {
    {"ArgMax", 1, 1, kPlace, [](Call& c) { return place_of(c, argmax); }},
    {"ArgMin", 1, 1, kPlace, [](Call& c) { return place_of(c, argmin); }},
    {"CumProd", 2, 2, "exclusive reverse", cumulative_product},
    {"CumSum", 2, 2, "exclusive reverse", cumulative_sum},
    {"Hardmax", 1, 1, "axis",
     [](Call& c) -> Tensor { return along_softmax_axis(c, c[0], hardmax); }},
    {"LogCumSumExp", 1, 1, "axis", log_cumulative_sum_exp},
    {"LogSoftmax", 1, 1, "axis",
     [](Call& c) -> Tensor { return along_softmax_axis(c, c[0], fine_log_softmax); }},
    {"NegativeLogLikelihoodLoss", 2, 3, "ignore_index reduction",
     [](Call& c) { return loss(c, c[0]); }},
    {"ReduceL1", 1, 2, kAxes, [](Call& c) { return reduce(c, c[0].map(abs), sum); }},
    {"ReduceL2", 1, 2, kAxes,
     [](Call& c) { return reduce(c, squares(as_floats(c[0])), sum, sqrt); }},
    {"ReduceLogSum", 1, 2, kAxes, [](Call& c) { return reduce(c, as_floats(c[0]), sum, log); }},
    {"ReduceLogSumExp", 1, 2, kAxes, [](Call& c) { return reduce(c, as_floats(c[0]), logsumexp); }},
    {"ReduceMax", 1, 2, kAxes, [](Call& c) { return reduce(c, c[0], extreme<true>); }},
    {"ReduceMean", 1, 2, kAxes, [](Call& c) { return reduce(c, as_floats(c[0]), mean); }},
    {"ReduceMin", 1, 2, kAxes, [](Call& c) { return reduce(c, c[0], extreme<false>); }},
    {"ReduceProd", 1, 2, kAxes, [](Call& c) { return reduce(c, c[0], prod); }},
    {"ReduceSum", 1, 2, kAxes, [](Call& c) { return reduce(c, c[0], sum); }},
    {"ReduceSumSquare", 1, 2, kAxes,
     [](Call& c) { return reduce(c, squares(c[0].widened()), sum); }},
    {"Softmax", 1, 1, "axis",
     [](Call& c) -> Tensor { return along_softmax_axis(c, c[0], softmax); }},
    {"SoftmaxCrossEntropyLoss", 2, 3, "ignore_index reduction", cross_entropy},
};

}  // namespace

Term along_softmax_axis(const Call& c, const Term& x,
                        Tensor (*function)(const Tensor&, std::int64_t, const OpOptions&)) {
  if (c.node.opset >= 13) return c(function(x, c.axis(x.dim(), -1), c.options));
  const std::int64_t axis = c.axis(x.dim(), 1);
  return c(function(x.flatten(axis, -1, c.context), axis, c.options)).reshape(x.sizes());
}

Operators reducing_operators() { return kOperators; }

}  // namespace plait::onnx
