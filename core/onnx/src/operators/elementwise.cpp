#include "formulas.h"

namespace plait::onnx {
namespace {

template <Unary kFunction>
Tensor unary(Call& c) {
  return kFunction(c[0], c.options);
}

template <Binary kFunction>
Tensor binary(Call& c) {
  return kFunction(c[0], c[1], c.options);
}

Term folded(Call& c, Binary function) {
  Term total = c[0];
  for (std::size_t i = 1; i < c.count(); ++i) total = total.map(function, c[i]);
  return total;
}

Tensor average(Call& c) {
  Term total = c[0].widened();
  for (std::size_t i = 1; i < c.count(); ++i) total = total + c[i];
  return (total / c.count()).to(c.placed(0).dtype());
}

Tensor quotient(Call& c) {
  return c[0].map(is_integral_type(c.placed(0).dtype()) ? trunc_divide : Binary(div), c[1]);
}

Tensor power(Call& c) {
  const Term x = c[0];
  const Tensor& exponent = c.placed(1);
  if (!is_floating_type(x.dtype())) {
    const ScalarType type = is_floating_type(exponent.dtype()) ? kFloat64 : x.dtype();
    return x.to(type).map(pow, c[1].to(type)).to(x.dtype());
  }
  // A number can have a faster way than the general one.
  if (exponent.dim() == 0 && exponent.is_cpu()) return x.map(pow, exponent.item<double>());
  return x.map(pow, c[1]).to(x.dtype());
}

Tensor is_infinite(Call& c) {
  const Term x = c[0].widened();
  const Term chosen =
      (x > 0).choose(c.flag("detect_positive", true), c.flag("detect_negative", true));
  return x.map(isinf) & chosen;
}

Tensor clip(Call& c) {
  const auto bound = [&](std::size_t i, const char* name, const Tensor& tensor) {
    return c.has(i) ? Operand(tensor) : c.given(name) ? Operand(c.real(name, 0)) : Operand();
  };
  const Tensor bounds[] = {c.has(1) ? c[1].reshape({}) : Tensor(),
                           c.has(2) ? c[2].reshape({}) : Tensor()};
  const Operand low = bound(1, "min", bounds[0]);
  const Operand high = bound(2, "max", bounds[1]);
  return low.is_given() || high.is_given() ? c[0].clamp(low, high) : c[0];
}

// These three are written so that they neither cancel near their zeros nor overflow.

Tensor inverse_sinh(Call& c) {
  const Term x = c[0].to(kFloat64);
  const Term a = x.map(abs);
  const Term inverse = 1 / a;
  const Term root = (1 + inverse * inverse).map(sqrt);
  const Term y =
      (a > 1e150).choose(a.map(log) + std::log(2.), (a + a / (root + inverse)).map(log1p));
  return (y * x.map(sign)).to(c[0].dtype());
}

Tensor inverse_cosh(Call& c) {
  const Term x = c[0].to(kFloat64);
  const Term near = (x - 1 + (x - 1).map(sqrt) * (x + 1).map(sqrt)).map(log1p);
  return (x > 1e150).choose(x.map(log) + std::log(2.), near).to(c[0].dtype());
}

Tensor inverse_tanh(Call& c) {
  const Term x = c[0].widened();
  return ((x.map(log1p) - x.map(neg).map(log1p)) * 0.5).to(c[0].dtype());
}

Tensor bit_cast(Call& c) {
  const ScalarType to = c.dtype("to");
  if (element_size(to) != c[0].element_size()) refuse(c.placed(0), " and ", to, " differ in width");
  return to == kBool ? c[0].to(kBool) : c[0].reinterpret(to);
}

Tensor choose(Call& c) {
  c.expect_alike(1);
  return c[0].choose(c[1], c[2]);
}

Tensor dropout(Call& c) {
  if (c.has(2) && c.integer(2) != 0 && (!c.has(1) || c.reals(1) != std::vector{0.}))
    unsupported("training");
  c.set(1, c.full({}, 1, c.node.opset < 10 ? c[0].dtype() : kBool).expand(c[0].sizes()));
  return c[0];
}

constexpr Operator kOperators[] = {
    {"Abs", 1, 1, "", unary<abs>},
    {"Acos", 1, 1, "", unary<acos>},
    {"Acosh", 1, 1, "", inverse_cosh},
    {"Add", 2, 2, "", binary<add>, kAlike},
    {"And", 2, 2, "", binary<logical_and>, kAlike},
    {"Asin", 1, 1, "", unary<asin>},
    {"Asinh", 1, 1, "", inverse_sinh},
    {"Atan", 1, 1, "", unary<atan>},
    {"Atanh", 1, 1, "", inverse_tanh},
    {"BitCast", 1, 1, "to", bit_cast},
    {"BitShift", 2, 2, "direction",
     [](Call& c) -> Tensor {
       return c[0].map(
           c.choice("direction", {"LEFT", "RIGHT"}) == 0 ? bitwise_left_shift : bitwise_right_shift,
           c[1]);
     },
     kAlike},
    {"BitwiseAnd", 2, 2, "", binary<bitwise_and>, kAlike},
    {"BitwiseNot", 1, 1, "", unary<bitwise_not>},
    {"BitwiseOr", 2, 2, "", binary<bitwise_or>, kAlike},
    {"BitwiseXor", 2, 2, "", binary<bitwise_xor>, kAlike},
    {"Cast", 1, 1, "to saturate round_mode",
     [](Call& c) -> Tensor { return cast(c[0], c.dtype("to"), c.flag("saturate", true)); }},
    {"CastLike", 2, 2, "saturate round_mode",
     [](Call& c) -> Tensor { return cast(c[0], c.placed(1).dtype(), c.flag("saturate", true)); }},
    {"Ceil", 1, 1, "", unary<ceil>},
    {"Clip", 1, 3, "min max", clip, kAlike},
    {"Cos", 1, 1, "", unary<cos>},
    {"Cosh", 1, 1, "", unary<cosh>},
    {"Div", 2, 2, "", quotient, kAlike},
    {"Dropout", 1, 3, "ratio seed", dropout},
    {"Equal", 2, 2, "", binary<eq>, kAlike},
    {"Erf", 1, 1, "", [](Call& c) -> Tensor { return c[0].map(erf).to(c.placed(0).dtype()); }},
    {"Exp", 1, 1, "", unary<exp>},
    {"Expm1", 1, 1, "", unary<expm1>},
    {"Floor", 1, 1, "", unary<floor>},
    {"Greater", 2, 2, "", binary<gt>, kAlike},
    {"GreaterOrEqual", 2, 2, "", binary<ge>, kAlike},
    {"IsInf", 1, 1, "detect_negative detect_positive", is_infinite},
    {"IsNaN", 1, 1, "", unary<isnan>},
    {"Less", 2, 2, "", binary<lt>, kAlike},
    {"LessOrEqual", 2, 2, "", binary<le>, kAlike},
    {"Log", 1, 1, "", unary<log>},
    {"Log1p", 1, 1, "", unary<log1p>},
    {"Max", 1, kMany, "", [](Call& c) -> Tensor { return folded(c, maximum); }, kAlike},
    {"Mean", 1, kMany, "", average, kAlike},
    {"Min", 1, kMany, "", [](Call& c) -> Tensor { return folded(c, minimum); }, kAlike},
    {"Mod", 2, 2, "fmod",
     [](Call& c) -> Tensor {
       return c[0].map(c.flag("fmod") ? Binary(fmod) : Binary(remainder), c[1]);
     },
     kAlike},
    {"Mul", 2, 2, "", binary<mul>, kAlike},
    {"Neg", 1, 1, "", unary<neg>},
    {"Not", 1, 1, "", unary<logical_not>},
    {"Or", 2, 2, "", binary<logical_or>, kAlike},
    {"Pow", 2, 2, "", power},
    {"Reciprocal", 1, 1, "", unary<reciprocal>},
    {"Round", 1, 1, "", unary<round>},
    {"Sigmoid", 1, 1, "", unary<sigmoid>},
    {"Sign", 1, 1, "", unary<sign>},
    {"Sin", 1, 1, "", unary<sin>},
    {"Sinh", 1, 1, "", unary<sinh>},
    {"Sqrt", 1, 1, "", unary<sqrt>},
    {"Sub", 2, 2, "", binary<sub>, kAlike},
    {"Sum", 1, kMany, "", [](Call& c) -> Tensor { return folded(c, add); }, kAlike},
    {"Tan", 1, 1, "", unary<tan>},
    {"Tanh", 1, 1, "", unary<tanh>},
    {"Where", 3, 3, "", choose},
    {"Xor", 2, 2, "", binary<logical_xor>, kAlike},
};

}  // namespace

Term cast(const Term& x, ScalarType dtype, bool saturates) {
  if (!is_float8_type(dtype)) return x.to(dtype);
  const double largest = dtype == kFloat8_e4m3fn ? 448 : dtype == kFloat8_e4m3fnuz ? 240 : 57344;
  const Term wide = x.to(x.dtype() == kFloat64 ? kFloat64 : kFloat32);
  if (saturates) return wide.clamp(-largest, largest).to(dtype);
  if (dtype != kFloat8_e4m3fn) return wide.to(dtype);
  // Half a step more still rounds down to the largest.
  return (wide.map(abs) > largest + 16).choose(NAN, wide).to(dtype);
}

Operators elementwise_operators() { return kOperators; }

}  // namespace plait::onnx
