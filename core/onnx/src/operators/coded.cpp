// What ONNX Runtime's quantizer writes for operators from codes to codes. They work in float32.

#include "formulas.h"

namespace plait::onnx {
namespace {

template <Binary kFunction>
Tensor binary(Call& c) {
  return encoded(c, decoded(c, 0).map(kFunction, decoded(c, 3)), 6, c.placed(0).dtype());
}

template <Term (*kFormula)(Call&, const Term&)>
Tensor unary(Call& c) {
  return encoded(c, kFormula(c, decoded(c, 0)), 3, c.placed(0).dtype());
}

Term logistic(Call& /*c*/, const Term& x) { return x.map(sigmoid); }

Term leaky_relu(Call& c, const Term& x) {
  return c(functional::leaky_relu(x, c.real("alpha", 0.01F), c.context));
}

Term probabilities(Call& c, const Term& x) {
  const std::int64_t axis = c.axis(x.dim(), -1);
  const Term rows = c.integer("opset") < 13 ? c(x.flatten(axis, -1, c.context)) : x;
  return c(softmax(rows, axis, c.options)).reshape(x.sizes());
}

Tensor concat(Call& c) {
  std::vector<Tensor> parts;
  for (std::size_t i = 2; i < c.count(); i += 3) parts.push_back(decoded(c, i));
  return encoded(c, c.join(parts, c.axis(parts[0].dim())), 0, c.placed(2).dtype());
}

Tensor choose(Call& c) {
  return encoded(c, c[0].choose(decoded(c, 1), decoded(c, 4)), 7, c.placed(1).dtype());
}

Tensor gemm(Call& c) {
  const auto turned = [&](std::size_t i, const char* attribute) {
    return centred(c.flag(attribute) ? c[i].transpose(0, 1) : c[i], c[i + 2], 1, kInt32);
  };
  const Term sums = c(matmul(turned(0, "transA"), turned(3, "transB"), c.options));
  const Term y = (c.has(6) ? sums + c[6] : sums).to(kFloat32) * (c[1] * c[4] * c.real("alpha", 1));
  return c.has(7) ? encoded(c, y, 7, c.placed(8).dtype()) : y;
}

constexpr Operator kOperators[] = {
    {"com.microsoft.QGemm", 6, 9, "alpha transA transB", gemm},
    {"com.microsoft.QLinearAdd", 7, 8, "", binary<add>},
    {"com.microsoft.QLinearConcat", 5, kMany, "axis", concat},
    {"com.microsoft.QLinearLeakyRelu", 4, 5, "alpha", unary<leaky_relu>},
    {"com.microsoft.QLinearMul", 7, 8, "", binary<mul>},
    {"com.microsoft.QLinearSigmoid", 4, 5, "", unary<logistic>},
    {"com.microsoft.QLinearSoftmax", 5, 5, "axis opset", unary<probabilities>},
    {"com.microsoft.QLinearWhere", 9, 9, "", choose},
};

}  // namespace

Term decoded(const Call& c, std::size_t i) {
  return centred(c[i], c.optional(i + 2), 0, kFloat32) * c[i + 1].reshape({});
}

Term encoded(const Call& c, const Term& values, std::size_t i, ScalarType dtype) {
  return quantized(values / c[i].reshape({}), c.optional(i + 1), dtype);
}

Operators coded_operators() { return kOperators; }

}  // namespace plait::onnx
