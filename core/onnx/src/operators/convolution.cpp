// Results lie with their channels last. The operators between convolutions keep the order of their
// inputs, so that is the layout of a whole network, and only its input is ever rearranged.

#include <plait/nn/convolution.h>
#include "matrix.h"
#include "windows.h"

namespace plait::onnx {
namespace {

Term image(const Call& c, std::int64_t batch, std::int64_t channels, const Dims& spatial,
           ScalarType dtype) {
  return c.empty(joined({{batch, channels}, spatial}), dtype,
                 joined({0, counting(2, std::ssize(spatial) + 2), 1}));
}

std::any filters_of(const Call& c, const Tensor& weight) {
  expect_rank(weight, 3, 5);
  const Ints kernel = c.ints("kernel_shape");
  if (!kernel.empty() && Dims(kernel) != part(weight.sizes(), 2))
    refuse("kernel_shape is not that of the weight ", weight);
  const std::size_t axes = weight.dim() - 2;
  // Sums of codes stay exact.
  const bool may_transform = c.is_loading() && c.node.op->is("Conv");
  return nn::Filters(weight,
                     {c.positive("group", 1), per_axis(c, "strides", axes, 1),
                      per_axis(c, "dilations", axes, 1), may_transform},
                     c.context);
}

/// The epilogue is fused unless the residual makes the result larger.
Term convolved(Call& c, const Term& x, const Tensor& bias) {
  const auto& filters = c.prepared<nn::Filters>();
  const Dims sizes = filters.sizes();
  expect_rank(x, std::ssize(sizes), std::ssize(sizes));
  const std::vector<Window> windows = windows_of(c, part(x.sizes(), 2), part(sizes, 2));
  const Term y = image(c, x.size(0), sizes[0], each(windows, &Window::outputs), x.dtype());
  nn::ConvolveOptions options = {each(windows, &Window::before), bias};
  const std::optional<nn::LinearOptions> steps = fused_steps(c, y.sizes(), {});
  if (steps) {
    options.activation = steps->activation;
    options.activates_last = c.node.epilogue.activates_last;
    options.ceiling = c.node.epilogue.ceiling;
    if (steps->residual.defined()) options.residual = steps->residual.expand(y.sizes());
  }
  nn::convolve(y, x, filters, options, c.context);
  return steps ? y : with_epilogue(c, y);
}

template <ScalarType kDtype, std::size_t kWeight, std::size_t kZeroPoint>
std::any prepare_codes(Call& c) {
  return filters_of(c, centred(c[kWeight], c.optional(kZeroPoint), 0, kDtype));
}

template <ScalarType kDtype>
Tensor integer_convolution(Call& c) {
  return convolved(c, centred(c[0], c.optional(2), 1, kDtype), {});
}

Tensor quantized_convolution(Call& c) {
  const Term sums =
      convolved(c, centred(c[0], c[2], 1, kFloat32), c.has(8) ? c[8].to(kFloat32) : Tensor());
  return quantized(sums * (c[1] * c[4] / c[6]).along(1, sums.dim()), c[7], c.placed(7).dtype());
}

/// The outputs of a transposed convolution at one phase of the stride are an ordinary convolution
/// with every so many places of the kernel. All the phases make one with more filters, ordered by
/// group, phase and channel.
struct Phases {
  nn::Filters filters;
  Tensor bias;
  Dims kernel;
  std::int64_t channels;
};

std::any prepare_phases(Call& c) {
  const Term weight = c[1];
  expect_rank(weight, 3, 5);
  const std::int64_t axes = weight.dim() - 2;
  const std::int64_t groups = c.positive("group", 1);
  const Dims kernel = part(weight.sizes(), 2);
  const Dims strides = per_axis(c, "strides", axes, 1);
  const Dims dilations = per_axis(c, "dilations", axes, 1);
  Dims whole = part(weight.sizes(), 0, 2);
  Dims split = {groups, weight.size(0) / groups, weight.size(1)};
  Dims taps, tap_axes, phase_axes;
  for (std::int64_t i = 0; i < axes; ++i) {
    taps.push_back((checked_count("the kernel", kernel[i]) - 1) * dilations[i] / strides[i] + 1);
    whole.push_back(taps[i] * strides[i]);
    split = joined({split, {taps[i], strides[i]}});
    tap_axes.push_back(3 + 2 * i);
    phase_axes.push_back(4 + 2 * i);
  }
  checked_count("the dilated weight's size", product(whole));
  const Term dilated = c.full(whole, 0, weight.dtype());
  Tensor places = dilated;
  for (std::int64_t i = 0; i < axes; ++i)
    places = places.slice(i + 2, 0, (kernel[i] - 1) * dilations[i] + 1, dilations[i]);
  places.copy_(weight, c.context);
  const Term ordered =
      c(dilated.reshape(split).flip(tap_axes)).permute(joined({0, phase_axes, 2, tap_axes, 1}));
  const Term filters = ordered.reshape(joined({-1, taps, split[1]})).moved(axes + 1, 1);
  const Tensor bias =
      c.has(2)
          ? c[2].reshape({groups, 1, weight.size(1)}).expand({-1, product(strides), -1}).reshape(-1)
          : Tensor();
  return Phases{nn::Filters(filters, {groups}, c.context), bias, kernel, weight.size(1)};
}

Tensor transposed_convolution(Call& c) {
  const auto& [filters, bias, kernel, channels] = c.prepared<Phases>();
  const Term x = c[0];
  const std::int64_t axes = std::ssize(kernel);
  expect_rank(x, axes + 2, axes + 2);
  const Dims strides = per_axis(c, "strides", axes, 1);
  const Dims dilations = per_axis(c, "dilations", axes, 1);
  const Dims pads = per_axis(c, "pads", 2 * axes, 0);
  const Dims extra = per_axis(c, "output_padding", axes, 0);
  const Ints shape = c.ints("output_shape");
  if (!shape.empty() && std::ssize(shape) < axes)
    refuse("output_shape must have ", axes, " entries");
  const Padding padding = padding_of(c);
  Dims before, outputs, steps, reach, merged, order = 0;
  for (std::int64_t i = 0; i < axes; ++i) {
    const std::int64_t inputs = checked_count("an image's size", x.size(i + 2));
    const std::int64_t full =
        (inputs - 1) * strides[i] + (kernel[i] - 1) * dilations[i] + 1 + extra[i];
    const bool is_sized = !shape.empty() || padding >= kUpper;
    outputs.push_back(
        checked_count("the output's size", !shape.empty() ? shape[shape.size() - axes + i]
                                           : is_sized     ? std::min(inputs * strides[i], full)
                                                          : full - pads[i] - pads[i + axes]));
    const std::int64_t total = std::max<std::int64_t>(full - outputs[i], 0);
    before.push_back(!is_sized ? pads[i] : padding == kUpper ? total / 2 : total - total / 2);
    steps.push_back((before[i] + outputs[i] - 1) / strides[i] + 1);
    reach.push_back(filters.sizes()[i + 2] - 1);
    merged.push_back(steps[i] * strides[i]);
    order = joined({order, {1 + i, axes + 2 + i}});
  }
  const Term phases = image(c, x.size(0), filters.sizes()[0], steps, x.dtype());
  nn::convolve(phases, x, filters, {.padding = reach, .bias = bias}, c.context);
  const std::int64_t groups = c.positive("group", 1);
  Term y = phases.moved(1, axes + 1)
               .reshape(joined({x.size(0), steps, groups, strides, channels}))
               .permute(joined({order, {axes + 1, 2 * axes + 2}}))
               .reshape(joined({x.size(0), merged, groups * channels}));
  for (std::int64_t i = 0; i < axes; ++i) y = y.narrow(i + 1, before[i], outputs[i]);
  return y.moved(axes + 1, 1);
}

Tensor causal_convolution(Call& c) {
  const auto& filters = c.prepared<nn::Filters>();
  const Term x = c[0];
  expect_rank(x, 3, 3);
  const std::int64_t dilation = c.positive("dilation", 1);
  const Dims state = with_size(x.sizes(), 2, (filters.sizes().back() - 1) * dilation);
  if (c.has(3)) expect_sizes(c.placed(3), state);
  const Term all = c.join({c.has(3) ? c[3] : c.full(state, 0, x.dtype()), x}, 2);
  c.set(1, all.narrow(2, x.size(2), state[2]));
  Term y = image(c, x.size(0), x.size(1), x.size(2), x.dtype());
  const auto activation = c.choice("activation", {"none", "silu", "swish"}) == 0
                              ? nn::Activation::None
                              : nn::Activation::Silu;
  nn::convolve(y, all, filters, {.bias = c.optional(2), .activation = activation}, c.context);
  return y;
}

constexpr const char* kAttributes = "auto_pad dilations group kernel_shape pads strides";

constexpr Operator kOperators[] = {
    {"CausalConvWithState", 2, 4, "activation dilation", causal_convolution, 0,
     [](Call& c) {
       return std::any(
           nn::Filters(c[1], {.groups = c.placed(1).size(0), .dilation = c.positive("dilation", 1)},
                       c.context));
     },
     0b10},
    {"Conv", 2, 3, kAttributes, [](Call& c) -> Tensor { return convolved(c, c[0], c.optional(2)); },
     kProduct | kAlike, [](Call& c) { return filters_of(c, c[1]); }, 0b10},
    {"ConvInteger", 2, 4, kAttributes, integer_convolution<kInt32>, 0, prepare_codes<kInt32, 1, 3>,
     0b1010},
    {"ConvTranspose", 2, 3,
     "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
     transposed_convolution, kAlike, prepare_phases, 0b110},
    {"QLinearConv", 8, 9, kAttributes, quantized_convolution, 0, prepare_codes<kFloat32, 3, 5>,
     0b101000},
    {"plait.ConvIntegerToFloat", 2, 4, kAttributes, integer_convolution<kFloat32>, kInternal,
     prepare_codes<kFloat32, 1, 3>, 0b1010},
};

}  // namespace

Operators convolution_operators() { return kOperators; }

}  // namespace plait::onnx
