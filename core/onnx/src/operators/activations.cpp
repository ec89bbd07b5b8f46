#include "formulas.h"

namespace plait::onnx {
namespace {

using nn::Activation;

/// For a formula of several steps.
template <Term (*kFormula)(Call&, const Term&)>
Tensor widely(Call& c) {
  return kFormula(c, c[0].widened()).to(c.placed(0).dtype());
}

Term gated(const Term& x, double alpha) {
  return alpha == 1 ? activated(x, Activation::Silu) : x * (x * alpha).map(sigmoid);
}

Term gelu(Call& c, const Term& x) {
  return activated(
      x, c.choice("approximate", {"none", "tanh"}) == 0 ? Activation::Gelu : Activation::GeluTanh);
}

Term with_bias(Call& c, const Term& x) { return c.has(1) ? x + c[1] : x; }

Term celu(Call& c, const Term& x) {
  const double alpha = c.real("alpha", 1);
  return (x > 0).choose(x, (x / alpha).map(expm1) * alpha);
}

Term selu(Call& c, const Term& x) {
  return elu(x, c.real("alpha", 1.67326319F)) * c.real("gamma", 1.05070102F);
}

Term shrink(Call& c, const Term& x) {
  const double bound = c.real("lambd", 0.5F);
  const double bias = c.real("bias", 0);
  return (x < -bound).choose(x + bias, (x > bound).choose(x - bias, 0));
}

Term bias_gelu(Call& c, const Term& x) { return activated(with_bias(c, x), Activation::Gelu); }
Term fast_gelu(Call& c, const Term& x) { return activated(with_bias(c, x), Activation::GeluTanh); }
Term quick_gelu(Call& c, const Term& x) { return gated(x, c.real("alpha", 1.702F)); }
Term elu_of(Call& c, const Term& x) { return elu(x, c.real("alpha", 1)); }
Term geglu(Call& c, const Term& x) { return gelu(c, x) * c[1]; }
Term hard_sigmoid_of(Call& c, const Term& x) {
  return hard_sigmoid(x, c.real("alpha", 0.2F), c.real("beta", 0.5F));
}
Term hard_swish(Call& /*c*/, const Term& x) { return hard_sigmoid(x, 1. / 6, 0.5).update(mul, x); }
Term mish(Call& /*c*/, const Term& x) { return x * softplus(x).map(tanh); }
Term softplus_of(Call& /*c*/, const Term& x) { return softplus(x); }
Term softsign(Call& /*c*/, const Term& x) { return x / (x.map(abs) + 1); }
Term swiglu(Call& c, const Term& x) { return gated(x, c.real("alpha", 1)) * c[1]; }
Term swish(Call& c, const Term& x) { return gated(x, c.real("alpha", 1)); }

constexpr Operator kOperators[] = {
    {"Celu", 1, 1, "alpha", widely<celu>},
    {"Elu", 1, 1, "alpha", widely<elu_of>},
    {"GeGLU", 2, 2, "approximate", widely<geglu>},
    {"Gelu", 1, 1, "approximate", [](Call& c) -> Tensor { return gelu(c, c[0]); }},
    {"HardSigmoid", 1, 1, "alpha beta", widely<hard_sigmoid_of>},
    {"HardSwish", 1, 1, "", widely<hard_swish>},
    {"LeakyRelu", 1, 1, "alpha",
     [](Call& c) { return functional::leaky_relu(c[0], c.real("alpha", 0.01F), c.context); }},
    {"Mish", 1, 1, "", widely<mish>},
    {.name = "PRelu",
     .least_inputs = 2,
     .most_inputs = 2,
     .attributes = "",
     .run = [](Call& c) -> Tensor { return (c[0] < 0).choose(c[0] * c[1], c[0]); },
     .traits = kAlike,
     .first_opset = 7},
    {"Relu", 1, 1, "", [](Call& c) { return functional::relu(c[0], c.context); }},
    {.name = "Selu",
     .least_inputs = 1,
     .most_inputs = 1,
     .attributes = "alpha gamma",
     .run = widely<selu>,
     .first_opset = 6},
    {"Shrink", 1, 1, "bias lambd", widely<shrink>},
    {"Softplus", 1, 1, "", widely<softplus_of>},
    {"Softsign", 1, 1, "", widely<softsign>},
    {"SwiGLU", 2, 2, "alpha", widely<swiglu>},
    {"Swish", 1, 1, "alpha", widely<swish>},
    {"ThresholdedRelu", 1, 1, "alpha",
     [](Call& c) -> Tensor { return (c[0] > c.real("alpha", 1)).choose(c[0], 0); }},
    {"com.microsoft.BiasGelu", 2, 2, "", widely<bias_gelu>},
    {"com.microsoft.FastGelu", 1, 2, "", widely<fast_gelu>},
    {"com.microsoft.Gelu", 1, 1, "", [](Call& c) -> Tensor { return gelu(c, c[0]); }},
    {"com.microsoft.QuickGelu", 1, 1, "alpha", widely<quick_gelu>},
};

}  // namespace

Term activated(const Term& x, Activation activation) {
  const Context& context = x.options().context;
  switch (activation) {
    case Activation::None:
      break;
    case Activation::Relu:
      return x.with(functional::relu(x, context));
    case Activation::Gelu:
    case Activation::GeluTanh:
      return x.with(functional::gelu(x, {activation == Activation::GeluTanh}, context));
    case Activation::Silu:
      return x.with(functional::silu(x, context));
  }
  return x;
}

Term softplus(const Term& x) { return x.clamp(0) + x.map(abs).map(neg).map(exp).map(log1p); }

Term elu(const Term& x, double alpha) { return (x > 0).choose(x, x.map(expm1) * alpha); }

Term hard_sigmoid(const Term& x, double alpha, double beta) {
  const Term y = x * alpha;
  return y.update(add, beta).with(clamp(y, 0, 1, {y.options().context, y}));
}

Operators activation_operators() { return kOperators; }

}  // namespace plait::onnx
