#include "matrix.h"

#include <cfloat>

namespace plait::onnx {
namespace {

// With fewer columns, a product is faster the other way round, which a packed weight rules out.
constexpr std::int64_t kLeastPacked = 16;

}  // namespace

Matrix::Matrix(const Call& c, const Tensor& right) {
  if (right.dim() != 2 || !is_nn_float(right) || right.numel() == 0) {
    tensor = right;
    return;
  }
  weight = nn::Weight(right.transpose(0, 1));
  if (c.is_loading() && right.size(1) >= kLeastPacked) weight = weight.packed(c.context);
}

Matrix::Matrix(const Call& c, const Term& codes, const Term& scale, const Term& zero_point,
               const Granularity& granularity) {
  expect_rank(codes, 2, 2);
  if (codes.dtype() != kInt8 && codes.dtype() != kUInt8)
    refuse(static_cast<const Tensor&>(codes), " must have 8-bit integers");
  const Dims blocks = granularity.scale_sizes(codes.sizes());
  const Term scales = scale.to(kFloat32).expand(blocks);
  const Term zeros =
      zero_point.defined() ? zero_point.to(kInt32).expand(blocks) : c.full(blocks, 0, kInt32);
  if (all(scales >= FLT_MIN, {}, false, c.options).item<bool>(c.context)) {
    weight = nn::Weight(codes, {scales, zeros, granularity}, c.context);
  } else {
    // A weight takes only positive scales. Inverting the bits of a code and of its zero point
    // negates their difference, and for a scale of 0 the two are made equal.
    const auto spread = [&](const Term& x) {
      if (granularity.block().empty()) return x.reshape({-1, 1});
      return c(index_select(
          x, 1, c.range(codes.size(1)).map(floor_divide, granularity.block().back()), c.options));
    };
    const Term is_zero = scales.map(abs) < FLT_MIN;
    const Term own = zeros.to(codes.dtype());
    const Term turned = (scales < 0).choose(own.map(bitwise_not), own);
    const Term values = spread(is_zero).choose(
        spread(turned), spread(scales < 0).choose(codes.map(bitwise_not), codes));
    weight =
        nn::Weight(values, {is_zero.choose(1, scales.map(abs)), turned, granularity}, c.context);
  }
  weight = weight.packed(c.context);
}

Term Matrix::times(const Call& c, const Term& x, const nn::LinearOptions& steps) const {
  if (weight.defined()) return c(functional::linear(x, weight, steps, c.context));
  Term y = c(matmul(x, tensor, c.options));
  if (steps.bias.defined()) y = y + steps.bias;
  y = activated(y, steps.activation);
  return steps.residual.defined() ? y + steps.residual : y;
}

std::optional<nn::LinearOptions> fused_steps(const Call& c, const Dims& sizes, const Tensor& bias) {
  const std::size_t slot = c.node.op->most_inputs;
  if (bias.defined() && c.has(slot)) return std::nullopt;
  const nn::LinearOptions steps = {.bias = bias.defined() ? bias : c.optional(slot),
                                   .activation = c.node.epilogue.activation,
                                   .residual = c.optional(slot + 1)};
  if (steps.bias.defined() &&
      (!is_nn_float(steps.bias) || steps.bias.sizes() != Dims(sizes.back())))
    return std::nullopt;
  if (steps.residual.defined() &&
      (!is_nn_float(steps.residual) || !broadcasts_to(steps.residual, sizes)))
    return std::nullopt;
  return steps;
}

Term with_epilogue(const Call& c, Term y) {
  const std::size_t slot = c.node.op->most_inputs;
  const Epilogue& steps = c.node.epilogue;
  const auto activate = [&](const Term& x) {
    return steps.ceiling ? x.clamp(0, *steps.ceiling) : activated(x, steps.activation);
  };
  if (c.has(slot)) y = y + c[slot];
  if (!steps.activates_last) y = activate(y);
  if (c.has(slot + 1)) y = y + c[slot + 1];
  return steps.activates_last ? activate(y) : y;
}

Term finished_product(const Call& c, const Term& x, const Matrix& right, const Tensor& bias) {
  if (right.weight.defined()) {
    const auto steps = fused_steps(c, with_size(x.sizes(), -1, right.weight.size(0)), bias);
    if (steps) return right.times(c, x, *steps);
  }
  const Term y = right.times(c, x);
  return with_epilogue(c, bias.defined() ? y + bias : y);
}

}  // namespace plait::onnx
