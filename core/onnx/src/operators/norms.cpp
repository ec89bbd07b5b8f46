#include "table.h"

namespace plait::onnx {
namespace {

/// `y * scale + bias`, where either may be undefined.
Term affine(Term y, const Tensor& scale, const Tensor& bias) {
  if (scale.defined()) y = y * scale;
  return bias.defined() ? y + bias : y;
}

/// `x` without its axes of size 1, if it broadcasts to `sizes` and has just those of the axes from
/// `first` up to `last`. Else undefined.
Tensor over_axes(const Term& x, const Dims& sizes, std::int64_t first, std::int64_t last) {
  const std::int64_t rank = std::ssize(sizes);
  const Dims own = part(sizes, first, last);
  const bool fits =
      x.defined() && x.with_rank(rank).sizes() ==
                         joined({Dims::filled(first, 1), own, Dims::filled(rank - last, 1)});
  return fits ? x.reshape(own) : Tensor();
}

/// Over the axes from `first` up to `last`. The scale and the bias broadcast with the result.
Term normalized(const Call& c, const Term& x, std::int64_t first, std::int64_t last,
                bool is_centred, const Term& scale, const Term& bias) {
  const double epsilon = c.real(
      "epsilon", std::string_view(c.node.op->name).starts_with("com.microsoft") ? 1e-12F : 1e-5F);
  // Along the length of a signal that lies with its channels last, this is an instance norm.
  const bool by_channels =
      is_centred && x.dim() == 3 && first == 2 && x.stride(2) != 1 && x.size(1) > 0;
  const Tensor weight =
      over_axes(scale, x.sizes(), by_channels ? 1 : first, by_channels ? 2 : last);
  const Tensor shift =
      is_centred && (weight.defined() || !scale.defined())
          ? over_axes(bias, x.sizes(), by_channels ? 1 : first, by_channels ? 2 : last)
          : Tensor();
  Term y = last == x.dim() ? x : x.moved(first, x.dim() - 1);
  const Dims shape = part(x.sizes(), first, last);
  y = c(by_channels  ? functional::group_norm(x, x.size(1), weight, shift, epsilon, c.context)
        : is_centred ? functional::layer_norm(y, shape, weight, shift, epsilon, c.context)
                     : functional::rms_norm(y, shape, weight, epsilon, c.context));
  if (last != x.dim()) y = y.moved(x.dim() - 1, first);
  return affine(y, weight.defined() ? c({}) : scale, shift.defined() ? c({}) : bias);
}

/// Sets the outputs for the mean and for the inverse of the deviation, where they are wanted.
void set_statistics(Call& c, const Term& x, std::int64_t first, bool is_centred,
                    std::size_t of_mean, std::size_t of_inverse) {
  if (!c.wants(of_mean) && !c.wants(of_inverse)) return;
  const Dims axes = counting(first, x.dim());
  const Term values = x.to(kFloat32);
  if (is_centred) c.set(of_mean, values.mean(axes));
  const Term rest = is_centred ? values - values.mean(axes) : values;
  c.set(of_inverse, ((rest * rest).mean(axes) + c.real("epsilon", 1e-5F))
                        .map(rsqrt)
                        .to(c.dtype("stash_type", kFloat32)));
}

template <bool kIsCentred>
Tensor layer_norm(Call& c) {
  const Term x = c[0];
  const std::int64_t first = c.axis(x.dim(), -1);
  set_statistics(c, x, first, kIsCentred, 1, kIsCentred ? 2 : 1);
  return normalized(c, x, first, x.dim(), kIsCentred, c[1], c.optional(2)).to(c.placed(1).dtype());
}

template <bool kIsCentred>
Tensor skip_layer_norm(Call& c) {
  const Term x = affine(c[0] + c[1], {}, c.optional(kIsCentred ? 4 : 3));
  expect_rank(x, 1);
  c.set(3, x);
  return normalized(c, x, x.dim() - 1, x.dim(), kIsCentred, c[2],
                    kIsCentred ? c.optional(3) : c({}));
}

Tensor embed_layer_norm(Call& c) {
  const Term ids = c[0];
  expect_rank(ids, 2, 2);
  Term x = c(functional::embedding(ids, c[2], c.context)) +
           functional::embedding(c.has(8) ? c[8] : c.range(ids.size(1)), c[3], c.context);
  if (c.has(1)) x = x + functional::embedding(c[1], c[4], c.context);
  c.set(1, c.has(7) ? c[7].sum(1, false).to(kInt32) : c.full(ids.size(0), 0, kInt32));
  c.set(2, x);
  return functional::layer_norm(x, x.size(-1), c[5], c[6], c.real("epsilon", 1e-12F), c.context);
}

Tensor fused_norm(Call& c) {
  const std::int64_t axis = c.axis(c.placed(0).dim());
  return normalized(c, c[0], axis, axis + 1, c.flag("centred"), c.optional(1), c.optional(2));
}

Tensor batch_norm(Call& c) {
  if (c.flag("training_mode")) unsupported("training");
  if (!c.flag("spatial", true)) unsupported("spatial=0");
  const Term x = c.placed(0).dim() == 1 ? c[0].unsqueeze(1) : c[0];
  return c(functional::batch_norm(x, c[3], c[4], c[1], c[2], c.real("epsilon", 1e-5F), c.context))
      .reshape(c.placed(0).sizes());
}

Tensor group_norm(Call& c) {
  const Term x = c[0];
  const std::int64_t groups = c.positive("num_groups");
  // Before opset 21 there is a scale and a bias for each group.
  const auto by_channel = [&](const Term& v) {
    return c.node.opset >= 21 ? v
                              : v.reshape({groups, 1}).expand({-1, x.size(1) / groups}).reshape(-1);
  };
  return functional::group_norm(x, groups, by_channel(c[1]), by_channel(c[2]),
                                c.real("epsilon", 1e-5F), c.context);
}

Tensor instance_norm(Call& c) {
  return functional::group_norm(c[0], c.placed(0).size(1), c[1], c[2], c.real("epsilon", 1e-5F),
                                c.context);
}

Tensor unit_norm(Call& c) {
  const Term x = c[0];
  const Term norms = c(norm(x.widened(), static_cast<double>(c.positive("p", 2)),
                            c.axis(x.dim(), -1), true, c.options));
  return (x / norms.map(eq, 0).choose(1, norms)).to(x.dtype());
}

Tensor mean_variance_norm(Call& c) {
  const Term x = c[0].widened();
  const Dims axes = checked_axes(c.given("axes") ? c.ints("axes") : Ints{0, 2, 3}, x.dim());
  return ((x - x.mean(axes)) / (c(stddev(x, axes, 0, true, c.options)) + c.real("epsilon", 1e-9F)))
      .to(c.placed(0).dtype());
}

constexpr const char* kLayer = "axis epsilon stash_type";

constexpr Operator kOperators[] = {
    {.name = "BatchNormalization",
     .least_inputs = 5,
     .most_inputs = 5,
     .attributes = "epsilon momentum spatial training_mode",
     .run = batch_norm,
     .first_opset = 7},
    {"GroupNormalization", 3, 3, "epsilon num_groups stash_type", group_norm},
    {"InstanceNormalization", 3, 3, "epsilon", instance_norm},
    {"LayerNormalization", 2, 3, kLayer, layer_norm<true>},
    {"LpNormalization", 1, 1, "axis p", unit_norm},
    {"MeanVarianceNormalization", 1, 1, "axes epsilon", mean_variance_norm},
    {"RMSNormalization", 2, 2, kLayer, layer_norm<false>},
    {"SimplifiedLayerNormalization", 2, 2, kLayer, layer_norm<false>},
    {"com.microsoft.EmbedLayerNormalization", 7, 9, "epsilon mask_index_type", embed_layer_norm},
    {"com.microsoft.SkipLayerNormalization", 3, 5, "epsilon", skip_layer_norm<true>},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 3, 4, "epsilon", skip_layer_norm<false>},
    {"plait.Norm", 1, 3, "axis centred epsilon", fused_norm, kInternal | kAlike},
};

}  // namespace

Operators norm_operators() { return kOperators; }

}  // namespace plait::onnx
