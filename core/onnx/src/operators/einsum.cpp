// Every operand gets an axis for each label of the equation. Two at a time then make a batched
// product.

#include "einsum.h"

#include <bitset>

namespace plait::onnx {
namespace {

using Labels = std::bitset<kMaxRank>;

/// The axes of an ellipsis get the labels 1, 2, .. from its last backwards.
std::string expanded(std::string_view term, std::int64_t rank) {
  const std::size_t dots = term.find("...");
  std::string labels(term);
  if (dots != std::string::npos) labels.erase(dots, 3);
  if (!std::ranges::all_of(labels, [](char c) { return (c | 32) >= 'a' && (c | 32) <= 'z'; })) {
    refuse("the equation has the bad term ", quote(term));
  }
  for (char label = 1; dots != std::string::npos && std::ssize(labels) < rank; ++label)
    labels.insert(dots, 1, label);
  return labels;
}

struct Factor {
  Term values;
  Labels labels;
};

/// A label that stands twice gives the diagonal.
Factor aligned(const Term& x, const std::string& labels, const std::string& all) {
  Dims sizes = Dims::filled(all.size(), 1);
  Dims strides = Dims::filled(all.size(), 0);
  Labels present;
  for (std::int64_t d = 0; d < x.dim(); ++d) {
    const std::size_t at = all.find(labels[d]);
    if (present[at] && sizes[at] != x.size(d))
      refuse("a repeated label has two sizes in ", x.sizes());
    present[at] = true;
    sizes[at] = x.size(d);
    if (sizes[at] > 1) strides[at] += x.stride(d);
  }
  return {x.with(x.as_strided(sizes, strides)), present};
}

Dims axes_of(Labels labels) {
  Dims axes;
  for (std::size_t i = 0; i < labels.size(); ++i) {
    if (labels[i]) axes.push_back(static_cast<std::int64_t>(i));
  }
  return axes;
}

Factor summed(const Factor& x, Labels kept) {
  const Dims axes = axes_of(x.labels & ~kept);
  return {axes.empty() ? x.values : x.values.sum(axes).to(x.values.dtype()), x.labels & kept};
}

Factor contracted(const Factor& a, const Factor& b, Labels kept) {
  const Dims sizes = broadcast_sizes(a.values.sizes(), b.values.sizes());
  const Labels both = a.labels & b.labels;
  const Labels batch = both & kept, depth = both & ~kept, rows = a.labels & ~both,
               columns = b.labels & ~both;
  const auto sizes_of = [&](const Dims& axes) {
    Dims chosen;
    for (const std::int64_t axis : axes) chosen.push_back(sizes[axis]);
    return chosen;
  };
  const Labels every = (1U << sizes.size()) - 1;
  const auto as_matrices = [&](const Factor& x, Labels down, Labels across) {
    const Dims order = joined({axes_of(batch), axes_of(down), axes_of(across)});
    const Dims others = axes_of(every & ~x.labels);
    return x.values.permute(joined({order, others}))
        .expand(joined({sizes_of(order), Dims::filled(others.size(), 1)}))
        .reshape({product(sizes_of(axes_of(batch))), product(sizes_of(axes_of(down))),
                  product(sizes_of(axes_of(across)))});
  };
  const Term products = a.values.with(
      matmul(as_matrices(a, rows, depth), as_matrices(b, depth, columns), a.values.options()));
  const Labels labels = batch | rows | columns;
  const Dims order = joined({axes_of(batch), axes_of(rows), axes_of(columns)});
  const Dims all = joined({order, axes_of(every & ~labels)});
  Dims places = all;
  for (std::int64_t i = 0; i < std::ssize(all); ++i) places[all[i]] = i;
  return {products.reshape(joined({sizes_of(order), Dims::filled(all.size() - order.size(), 1)}))
              .permute(places),
          labels};
}

}  // namespace

Tensor einsum(Call& c) {
  std::string equation(c.text("equation"));
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  std::string_view rest = std::string_view(equation).substr(0, arrow);
  if (std::cmp_not_equal(std::ranges::count(rest, ',') + 1, c.count()))
    refuse(quote(equation), " does not have ", c.count(), " terms");
  std::vector<std::string> terms;
  std::map<char, int> counts;
  for (std::size_t i = 0; i < c.count(); ++i) {
    const std::string_view term = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(term.size() + 1, rest.size()));
    terms.push_back(expanded(term, c.placed(i).dim()));
    if (std::ssize(terms[i]) != c.placed(i).dim())
      refuse(quote(term), " does not suit ", c.placed(i));
    for (const char label : terms[i]) ++counts[label];
  }
  std::string result = arrow == std::string::npos ? "..." : equation.substr(arrow + 2);
  std::int64_t dotted = 0;
  for (const auto& [label, count] : counts) {
    if (label <= kMaxRank) ++dotted;
    if (label > kMaxRank && count == 1 && arrow == std::string::npos) result += label;
  }
  result = expanded(result, std::ssize(result) - 3 + dotted);
  std::string all;
  for (const char label : result) {
    if (counts.erase(label) == 0)
      refuse(quote(equation), " has a label in its result twice, or in no term");
    all += label;
  }
  for (const auto& entry : counts) all += entry.first;
  if (all.size() > kMaxRank) unsupported("an equation with more than 16 labels");

  // From each operand on, the labels that are still needed.
  std::vector<Labels> needed(c.count() + 1, (1U << result.size()) - 1);
  for (std::size_t i = c.count(); i-- > 0;)
    needed[i] = needed[i + 1] | aligned(c[i], terms[i], all).labels;
  Factor total = summed(aligned(c[0], terms[0], all), needed[1]);
  for (std::size_t i = 1; i < c.count(); ++i) {
    total = contracted(total, summed(aligned(c[i], terms[i], all), needed[i + 1] | total.labels),
                       needed[i + 1]);
  }
  return total.values.reshape(part(total.values.sizes(), 0, std::ssize(result)));
}

}  // namespace plait::onnx
