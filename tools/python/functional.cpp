// plait.functional, with the parameters of torch.nn.functional.

#include <nanobind/stl/variant.h>
#include <plait/functional.h>
#include <plait/message.h>

#include "tools/python/modes.h"
#include "tools/python/operations.h"

namespace plait::python {
namespace {

namespace F = functional;

using In = const Tensor&;
using Maybe = const MaybeTensor&;
using Sizes = const Dims&;
using Text = const std::string&;
using Last = const Context&;

/// `function` ends with a `Context`, which comes from the keywords.
template <class... Args, class... Extra>
void def_layer(nb::module_& module, const char* name, Tensor (*function)(Args...),
               const Extra&... extra) {
  using All = std::tuple<Args...>;
  [&]<std::size_t... I>(std::index_sequence<I...>) {
    module.def(
        name,
        [function](typename Parameter<std::tuple_element_t<I, All>>::Passed... args,
                   const std::optional<Stream>& stream,
                   std::optional<std::shared_ptr<Allocator>> allocator, bool non_blocking) {
          Signals signals;
          const Context context = context_of(stream, std::move(allocator), non_blocking, signals);
          return call_released<std::tuple_element_t<I, All>...>(function, context, context.stream,
                                                                args...);
        },
        extra..., nb::kw_only(), "stream"_a = nb::none(), "allocator"_a = nb::none(),
        "non_blocking"_a = false);
  }
  (std::make_index_sequence<sizeof...(Args) - 1>());
}

F::PadMode pad_mode(const char* operation, Text text) {
  using enum F::PadMode;
  return parse_mode<F::PadMode>(operation, text,
                                {{"constant", Constant},
                                 {"reflect", Reflect},
                                 {"replicate", Replicate},
                                 {"circular", Circular}});
}

template <class Table>
Tensor embedding(In ids, const Table& table, Last context) {
  return F::embedding(ids, table, context);
}

using Convolve = Tensor (*)(In, In, In, const F::ConvOptions&, Last);

template <Convolve kConvolve>
Tensor convolve(In x, In weight, Maybe bias, Sizes stride, Sizes padding, Sizes dilation,
                std::int64_t groups, Last context) {
  return kConvolve(x, weight, bias, {stride, padding, dilation, groups}, context);
}

template <Convolve kConvolve>
Tensor convolve_transposed(In x, In weight, Maybe bias, Sizes stride, Sizes padding,
                           Sizes output_padding, std::int64_t groups, Sizes dilation,
                           Last context) {
  return kConvolve(x, weight, bias, {stride, padding, dilation, groups, output_padding}, context);
}

Tensor interpolate(In x, Sizes size,
                   const std::optional<std::variant<double, std::vector<double>>>& scale_factor,
                   Text mode, std::optional<bool> align_corners, bool antialias, Last context) {
  using enum F::InterpolateMode;
  F::InterpolateOptions options = {
      .size = size, .align_corners = align_corners.value_or(false), .antialias = antialias};
  options.mode = parse_mode<F::InterpolateMode>("interpolate", mode,
                                                {{"nearest", Nearest},
                                                 {"nearest-exact", NearestExact},
                                                 {"linear", Bilinear},
                                                 {"bilinear", Bilinear},
                                                 {"trilinear", Bilinear},
                                                 {"bicubic", Bicubic}});
  if (scale_factor) {
    std::visit([&](const auto& given) { options.scale_factor = {given}; }, *scale_factor);
  }
  return F::interpolate(x, options, context);
}

Tensor stft(In x, std::int64_t n_fft, std::optional<std::int64_t> hop_length,
            std::optional<std::int64_t> win_length, Maybe window, bool center, Text mode,
            bool normalized, std::optional<bool> onesided, bool return_complex, Last context) {
  const std::int64_t length = win_length.value_or(n_fft);
  if (!return_complex || (window.defined() && window.numel() != length)) {
    fail(ErrorCode::InvalidArgument, "stft",
         return_complex ? "the window must have win_length elements, which is by default n_fft"
                        : "the result is always complex; take its real and imag");
  }
  const Tensor weights = window.defined() || !win_length
                             ? Tensor(window)
                             : ones(length, {.device = x.device(), .stream = context.stream});
  return F::stft(
      x, n_fft,
      {hop_length, weights, center, pad_mode("stft", mode), normalized, onesided.value_or(true)},
      context);
}

void bind_layers(nb::module_& layers) {
  const auto input = "input"_a;
  const auto weight = "weight"_a = nb::none();
  const auto bias = "bias"_a = nb::none();
  def_layer(layers, "relu", F::relu, input);
  def_layer(layers, "leaky_relu", F::leaky_relu, input, "negative_slope"_a = 0.01);
  def_layer(layers, "silu", F::silu, input);
  def_layer(
      layers, "gelu",
      +[](In x, Text approximate, Last context) {
        return F::gelu(
            x, {parse_mode<bool>("gelu", approximate, {{"none", false}, {"tanh", true}})}, context);
      },
      input, "approximate"_a = "none");
  def_layer(
      layers, "linear",
      +[](In x, In w, Maybe b, Last context) { return F::linear(x, w, b, context); }, input,
      "weight"_a, bias);
  def_layer(
      layers, "linear",
      +[](In x, const nn::Weight& w, Maybe b, Text activation, Maybe multiplier, Maybe residual,
          Text precision, Last context) {
        return F::linear(x, w, linear_options(b, activation, multiplier, residual, precision),
                         context);
      },
      input, "weight"_a, bias, "activation"_a = "none", "multiplier"_a = nb::none(),
      "residual"_a = nb::none(), "precision"_a = "exact", "As plait.nn.linear.");
  def_layer(layers, "embedding", &embedding<Tensor>, input, "weight"_a);
  def_layer(layers, "embedding", &embedding<nn::Weight>, input, "weight"_a);
  def_layer(
      layers, "rope",
      +[](In x, In positions, double theta, bool interleaved, Maybe divisors, double magnitude,
          Last context) {
        return F::rope(x, positions, {theta, interleaved, divisors, magnitude}, context);
      },
      input, "positions"_a, "theta"_a = nn::RopeOptions().theta, "interleaved"_a = false,
      "divisors"_a = nb::none(), "magnitude"_a = 1.0);
  def_layer(
      layers, "attention",
      +[](In query, In key, In value, bool causal, Maybe key_mask, std::optional<double> scale,
          Maybe added, std::optional<std::int64_t> window, std::optional<double> softcap,
          Last context) {
        return F::attention(query, key, value, {causal, key_mask, scale, added, window, softcap},
                            context);
      },
      "query"_a, "key"_a, "value"_a, "causal"_a = false, "key_mask"_a = nb::none(),
      "scale"_a = nb::none(), bias, "sliding_window"_a = nb::none(), "softcap"_a = nb::none(),
      "As plait.nn.attention. The causal mask aligns to the last key.");
  def_layer(
      layers, "layer_norm",
      +[](In x, Sizes shape, Maybe w, Maybe b, double eps, Last context) {
        return F::layer_norm(x, shape, w, b, eps, context);
      },
      input, "normalized_shape"_a, weight, bias, "eps"_a = 1e-5);
  def_layer(
      layers, "rms_norm",
      +[](In x, Sizes shape, Maybe w, double eps, Last context) {
        return F::rms_norm(x, shape, w, eps, context);
      },
      input, "normalized_shape"_a, weight, "eps"_a = 1e-6);
  def_layer(layers, "normalize", F::normalize, input, "p"_a = 2.0, "dim"_a = 1, "eps"_a = 1e-12);
  def_layer(layers, "l2_normalize", F::l2_normalize, input, "eps"_a = 1e-12);
  def_layer(
      layers, "batch_norm",
      +[](In x, In mean, In variance, Maybe w, Maybe b, bool training, double /*momentum*/,
          double eps, Last context) {
        if (training) {
          fail(ErrorCode::Unsupported, "batch_norm", "plait does not train; pass training=False");
        }
        return F::batch_norm(x, mean, variance, w, b, eps, context);
      },
      input, "running_mean"_a, "running_var"_a, weight, bias, "training"_a = false,
      "momentum"_a = 0.1, "eps"_a = 1e-5);
  def_layer(
      layers, "group_norm",
      +[](In x, std::int64_t groups, Maybe w, Maybe b, double eps, Last context) {
        return F::group_norm(x, groups, w, b, eps, context);
      },
      input, "num_groups"_a, weight, bias, "eps"_a = 1e-5);
}

void bind_spatial(nb::module_& layers) {
  const auto input = "input"_a;
  const auto bias = "bias"_a = nb::none();
  const auto padding = "padding"_a = 0;
  const auto dilation = "dilation"_a = 1;
  for (const auto& [name, function] :
       {std::pair("conv1d", &convolve<F::conv1d>), {"conv2d", &convolve<F::conv2d>}}) {
    def_layer(layers, name, function, input, "weight"_a, bias, "stride"_a = 1, padding, dilation,
              "groups"_a = 1);
  }
  for (const auto& [name, function] :
       {std::pair("conv_transpose1d", &convolve_transposed<F::conv_transpose1d>),
        {"conv_transpose2d", &convolve_transposed<F::conv_transpose2d>}}) {
    def_layer(layers, name, function, input, "weight"_a, bias, "stride"_a = 1, padding,
              "output_padding"_a = 0, "groups"_a = 1, dilation);
  }
  def_layer(
      layers, "max_pool2d",
      +[](In x, Sizes kernel, Sizes stride, Sizes margin, Sizes gaps, bool ceil_mode,
          Last context) {
        return F::max_pool2d(x, kernel, {stride, margin, gaps, ceil_mode}, context);
      },
      input, "kernel_size"_a, "stride"_a = nb::none(), padding, dilation, "ceil_mode"_a = false);
  def_layer(
      layers, "avg_pool2d",
      +[](In x, Sizes kernel, Sizes stride, Sizes margin, bool ceil_mode, bool counts_padding,
          Last context) {
        return F::avg_pool2d(x, kernel, {stride, margin, 1, ceil_mode, counts_padding}, context);
      },
      input, "kernel_size"_a, "stride"_a = nb::none(), padding, "ceil_mode"_a = false,
      "count_include_pad"_a = true);
  def_layer(layers, "adaptive_avg_pool2d", F::adaptive_avg_pool2d, input, "output_size"_a);
  def_layer(
      layers, "pad",
      +[](In x, Sizes margins, Text mode, const Scalar& value, Last context) {
        return F::pad(x, margins, pad_mode("pad", mode), value, context);
      },
      input, "pad"_a, "mode"_a = "constant", "value"_a = nb::none());
  def_layer(layers, "interpolate", interpolate, input, "size"_a = nb::none(),
            "scale_factor"_a = nb::none(), "mode"_a = "nearest", "align_corners"_a = nb::none(),
            "antialias"_a = false);
  def_layer(layers, "stft", stft, input, "n_fft"_a, "hop_length"_a = nb::none(),
            "win_length"_a = nb::none(), "window"_a = nb::none(), "center"_a = true,
            "pad_mode"_a = "reflect", "normalized"_a = false, "onesided"_a = nb::none(),
            "return_complex"_a = true);
}

}  // namespace

void bind_functional(nb::module_& module) {
  nb::module_ layers = module.def_submodule("functional", "torch.nn.functional, for inference.");
  bind_layers(layers);
  bind_spatial(layers);
  for (const char* name :
       {"add", "argmax", "log_softmax", "mul", "sigmoid", "softmax", "sum", "tanh"}) {
    layers.attr(name) = module.attr(name);
  }
}

}  // namespace plait::python
