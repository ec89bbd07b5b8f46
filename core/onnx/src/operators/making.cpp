#include <bit>
#include "table.h"

namespace plait::onnx {
namespace {

Tensor constant(Call& c) {
  if (c.node.attributes.size() != 1) refuse("needs exactly one attribute");
  const Attribute& value = c.node.attributes[0];
  if (value.name == "value") {
    if (!value.tensor.defined()) refuse("its value must be a tensor");
    return value.tensor;
  }
  const Tensor list =
      value.name.starts_with("value_int") ? from_values(value.ints) : from_values(value.floats);
  return value.name.ends_with('s') ? list : list.view({});
}

Tensor constant_of_shape(Call& c) {
  const Attribute* const value = c.node.find("value");
  const Ints sizes = c.ints(0);
  product(sizes);
  return (value != nullptr ? c(value->tensor).reshape({}) : c.full({}, 0, kFloat32)).expand(sizes);
}

Tensor eye_like(Call& c) {
  const Tensor& x = c.placed(0);
  expect_rank(x, 2, 2);
  return (c.range(x.size(1)) - c.range(x.size(0)).unsqueeze(1))
      .map(eq, c.integer("k", 0))
      .to(c.dtype("dtype", x.dtype()));
}

Tensor range(Call& c) {
  const auto number = [&](std::size_t i) { return c.placed(i).item(c.context); };
  const double step = number(2).to<double>();
  if ((number(1).to<double>() - number(0).to<double>()) * step < 0)
    return c.empty(0, c.placed(0).dtype());
  return arange(number(0), number(1), number(2), c.on(c.placed(0).dtype()));
}

using Distribution = Tensor (*)(const Dims&, Generator&, const TensorOptions&);

/// A node with a seed of its own draws the same in every run.
Term drawn(Call& c, Distribution distribution, const Dims& sizes, ScalarType dtype) {
  Generator own(std::bit_cast<std::uint64_t>(c.real("seed", 0)));
  return c(distribution(sizes, c.given("seed") ? own : c.frame.generator, c.on(dtype)));
}

Term drawn_like(Call& c, Distribution distribution) {
  if (!c.has(0)) return drawn(c, distribution, c.ints("shape"), c.dtype("dtype", kFloat32));
  return drawn(c, distribution, c.placed(0).sizes(), c.dtype("dtype", c.placed(0).dtype()));
}

Tensor normal(Call& c) { return drawn_like(c, randn) * c.real("scale", 1) + c.real("mean", 0); }

Tensor uniform(Call& c) {
  return drawn_like(c, rand) * (c.real("high", 1) - c.real("low", 0)) + c.real("low", 0);
}

Tensor bernoulli(Call& c) {
  const Term x = c[0];
  return (drawn(c, rand, x.sizes(), kFloat32) < x).to(c.dtype("dtype", x.dtype()));
}

Tensor draw_classes(Call& c) {
  Generator own(std::bit_cast<std::uint64_t>(c.real("seed", 0)));
  return c(multinomial(softmax(c[0], -1, c.options), c.positive("sample_size", 1), true,
                       c.given("seed") ? own : c.frame.generator, c.options))
      .to(c.dtype("dtype", kInt32));
}

constexpr Operator kOperators[] = {
    {"Bernoulli", 1, 1, "dtype seed", bernoulli, kUnfoldable},
    {"Constant", 0, 0, "value value_float value_floats value_int value_ints", constant},
    {"ConstantOfShape", 1, 1, "value", constant_of_shape},
    {"EyeLike", 1, 1, "dtype k", eye_like},
    {"Multinomial", 1, 1, "dtype sample_size seed", draw_classes, kUnfoldable},
    {"RandomNormal", 0, 0, "dtype mean scale seed shape", normal, kUnfoldable},
    {"RandomNormalLike", 1, 1, "dtype mean scale seed", normal, kUnfoldable},
    {"RandomUniform", 0, 0, "dtype high low seed shape", uniform, kUnfoldable},
    {"RandomUniformLike", 1, 1, "dtype high low seed", uniform, kUnfoldable},
    {"Range", 3, 3, "stash_type", range},
};

}  // namespace

Operators making_operators() { return kOperators; }

}  // namespace plait::onnx
