#include "table.h"

namespace plait::onnx {
namespace {

using Indices = std::vector<Tensor>;

Term integers(Call& c, std::size_t i) {
  if (!is_integral_type(c.placed(i).dtype()))
    refuse("the indices ", c.placed(i), " must be integers");
  return c[i].to(kInt64);
}

Term along_axis(const Term& x, std::int64_t axis, const Tensor& entries) {
  Indices indices(axis);
  indices.push_back(entries);
  return x.with(index(x, indices, x.options()));
}

Tensor gather_slices(Call& c) {
  const Term x = c[0];
  const std::int64_t axis = c.axis(x.dim(), 0);
  if (c.placed(1).dim() == 0 && c.placed(1).is_cpu()) return x.select(axis, c.integer(1));
  return along_axis(x, axis, integers(c, 1));
}

/// `entries` along `axis`, and along each other axis the place in `entries` itself.
Indices element_indices(Call& c, const Term& entries, std::int64_t axis) {
  const std::int64_t rank = c.placed(0).dim();
  expect_rank(entries, rank, rank);
  Indices indices;
  for (std::int64_t d = 0; d < rank; ++d)
    indices.push_back(d == axis ? entries : c.range(entries.size(d)).along(d, rank));
  return indices;
}

Tensor gather_elements(Call& c) {
  const Term x = c[0];
  const std::int64_t axis = c.axis(x.dim(), 0);
  const Term entries = integers(c, 1);
  return gather(x, axis, (entries < 0).choose(entries + x.size(axis), entries), c.options);
}

/// From tuples along the last axis of input 1.
Indices tuple_indices(Call& c, std::int64_t batch_axes) {
  const Term tuples = integers(c, 1);
  if (batch_axes < 0 || batch_axes >= tuples.dim() ||
      tuples.size(-1) + batch_axes > c.placed(0).dim()) {
    refuse("the indices ", c.placed(1), " do not suit ", c.placed(0));
  }
  Indices indices;
  for (std::int64_t d = 0; d < batch_axes; ++d)
    indices.push_back(c.range(c.placed(0).size(d)).along(d, tuples.dim() - 1));
  for (const Tensor& entries : unbind(tuples, -1)) indices.push_back(entries);
  if (indices.empty()) unsupported("an empty tuple of indices");
  return indices;
}

/// In rounds, each of which has at most one update for an element.
Tensor scatter_in_rounds(Call& c, const Indices& indices, Binary function) {
  const Term x = c[0];
  const Term places = c(index(c.range(x.numel()).reshape(x.sizes()), indices, c.options));
  const Term updates = c[2].expand(places.sizes()).reshape(-1);
  std::vector<std::int64_t> earlier(x.numel());
  std::vector<Ints> rounds;
  for (std::int64_t i = 0; const std::int64_t place : places.to_vector<std::int64_t>(c.context)) {
    if (earlier[place] == std::ssize(rounds)) rounds.emplace_back();
    rounds[earlier[place]++].push_back(i++);
  }
  const Term flat = c(c.empty(x.sizes(), x.dtype()).copy_(x, c.context)).reshape(-1);
  for (const Ints& round : rounds) {
    c.context.throw_if_cancelled();
    const Term chosen = c.list(round);
    const Term at = along_axis(places.reshape(-1), 0, chosen);
    index_put(flat, {at}, along_axis(flat, 0, at).map(function, along_axis(updates, 0, chosen)),
              false, {c.context, flat});
  }
  return flat.reshape(x.sizes());
}

Tensor scatter_to(Call& c, const Indices& indices) {
  const int reduction = c.choice("reduction", {"none", "add", "mul", "max", "min"});
  if (reduction < 2) return index_put(c[0], indices, c[2], reduction == 1, c.options);
  return scatter_in_rounds(c, indices, reduction == 2 ? mul : reduction == 3 ? maximum : minimum);
}

Tensor scatter_elements(Call& c) {
  expect_sizes(c.placed(2), c.placed(1).sizes());
  return scatter_to(c, element_indices(c, integers(c, 1), c.axis(c.placed(0).dim(), 0)));
}

Tensor tensor_scatter(Call& c) {
  const Term cache = c[0];
  const Term update = c[1];
  const std::int64_t axis = c.axis(cache.dim(), -2);
  expect_sizes(update, with_size(cache.sizes(), axis, update.size(axis)));
  Term places = c.range(update.size(axis)).along(axis, cache.dim());
  if (c.has(2)) places = places + integers(c, 2).along(0, cache.dim());
  if (c.choice("mode", {"linear", "circular"}) == 1)
    places = places.map(remainder, cache.size(axis));
  return scatter(cache, axis, places.expand(update.sizes()), update, c.options);
}

Tensor compress(Call& c) {
  const Term x = c.given("axis") ? c[0] : c[0].reshape(-1);
  expect_rank(c.placed(1), 1, 1);
  return along_axis(x, c.axis(x.dim(), 0), c[1].map(nonzero).reshape(-1));
}

Tensor one_hot(Call& c) {
  const Term entries = c[0].to(kInt64);
  const std::int64_t axis = c.axis(entries.dim() + 1, -1);
  const std::int64_t depth =
      checked_count("depth", c(c.placed(1)).to(kInt64).item<std::int64_t>(c.context));
  const Term values = c[2].reshape(2);
  const Term wrapped = c.node.opset < 11 ? entries : (entries < 0).choose(entries + depth, entries);
  return wrapped.unsqueeze(axis)
      .map(eq, c.range(depth).along(axis, entries.dim() + 1))
      .choose(values.select(0, 1), values.select(0, 0));
}

Tensor reverse_sequence(Call& c) {
  const Term x = c[0];
  const std::int64_t time = checked_axis(c.integer("time_axis", 0), x.dim());
  const Term lengths =
      integers(c, 1).along(checked_axis(c.integer("batch_axis", 1), x.dim()), x.dim());
  const Term steps = c.range(x.size(time)).along(time, x.dim());
  return gather(x, time, (steps < lengths).choose(lengths - 1 - steps, steps).expand(x.sizes()),
                c.options);
}

Tensor top_k(Call& c) {
  const Term x = c[0];
  const auto [values, indices] = topk(x, c.has(1) ? c.integer(1) : c.integer("k"),
                                      c.axis(x.dim(), -1), c.flag("largest", true), c.options);
  c.set(1, indices);
  return values;
}

Tensor unique(Call& c) {
  const Term x = c.given("axis") ? c[0] : c[0].reshape(-1);
  const std::int64_t axis = c.axis(x.dim(), 0);
  const std::int64_t count = x.size(axis);
  const Term rows = x.moved(axis, 0).reshape({count, product(with_size(x.sizes(), axis, 1))});
  Term order = c.range(count);
  for (std::int64_t column = rows.size(1) - 1; column >= 0 && count > 0; --column) {
    c.context.throw_if_cancelled();
    order = along_axis(order, 0,
                       argsort(along_axis(rows.select(1, column), 0, order), 0, false, c.options));
  }
  const Term sorted = along_axis(rows, 0, order);
  const Term differs =
      (c(roll(sorted, 1, 0, c.options)).map(ne, sorted).sum(1, false) > 0) | (c.range(count) < 1);
  Term firsts = c(masked_select(order, differs, c.options));
  Term groups = c(cumsum(differs, 0, c.options)) - 1;
  if (!c.flag("sorted", true)) {
    const auto [values, moved] = sort(firsts, 0, false, c.options);
    firsts = c(values);
    groups = along_axis(c(argsort(moved, 0, false, c.options)), 0, groups);
  }
  c.set(1, firsts);
  c.set(2, scatter(groups, 0, order, groups, c.options));
  c.set(3, scatter_add(c.full(firsts.sizes(), 0, kInt64), 0, groups, 1, c.options));
  return along_axis(x, axis, firsts);
}

constexpr Operator kOperators[] = {
    {"Compress", 2, 2, "axis", compress},
    {"Gather", 2, 2, "axis", gather_slices},
    {"GatherElements", 2, 2, "axis", gather_elements},
    {"GatherND", 2, 2, "batch_dims",
     [](Call& c) { return index(c[0], tuple_indices(c, c.integer("batch_dims", 0)), c.options); }},
    {"NonZero", 1, 1, "", [](Call& c) -> Tensor { return c[0].map(nonzero).transpose(0, 1); }},
    {"OneHot", 3, 3, "axis", one_hot},
    {"ReverseSequence", 2, 2, "batch_axis time_axis", reverse_sequence},
    {"Scatter", 3, 3, "axis", scatter_elements},
    {"ScatterElements", 3, 3, "axis reduction", scatter_elements},
    {"ScatterND", 3, 3, "reduction", [](Call& c) { return scatter_to(c, tuple_indices(c, 0)); }},
    {"TensorScatter", 2, 3, "axis mode", tensor_scatter},
    {"TopK", 1, 2, "axis k largest sorted", top_k},
    {"Unique", 1, 1, "axis sorted", unique},
};

}  // namespace

Operators indexing_operators() { return kOperators; }

}  // namespace plait::onnx
