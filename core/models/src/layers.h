#pragma once

// The parts that the decoder and the encoder are both made of.

#include <plait/nn/weight.h>

#include "settings.h"

namespace plait::models {

struct Linear {
  nn::Weight weight = {};
  Tensor bias = {};

  void operator()(const Tensor& out, const Tensor& x, nn::LinearOptions options,
                  const Context& context) const {
    options.bias = bias;
    nn::linear(out, x, weight, options, context);
  }
};

/// Layer normalisation; or RMS normalisation, if there is no bias.
struct Norm {
  Tensor weight = {};
  Tensor bias = {};
  double eps = 0;

  void operator()(const Tensor& out, const Tensor& x, const Context& context) const {
    if (bias.defined()) return nn::layer_norm(out, x, weight, bias, eps, context);
    nn::rms_norm(out, x, weight, eps, context);
  }
};

/// Sees [tokens, heads * size] as [heads, tokens, size].
inline Tensor split_heads(const Tensor& x, std::int64_t head_size) {
  return x.view({x.size(0), -1, head_size}).transpose(0, 1);
}

/// By transformers' names.
inline nn::Activation read_activation(const Settings& settings, std::string_view key,
                                      std::string_view fallback) {
  const std::string_view name = settings.choice(key,
                                                {"silu", "swish", "gelu", "gelu_python", "gelu_new",
                                                 "gelu_fast", "gelu_pytorch_tanh", "relu"},
                                                fallback);
  if (name == "relu") return nn::Activation::Relu;
  if (name == "gelu" || name == "gelu_python") return nn::Activation::Gelu;
  return name.starts_with("gelu") ? nn::Activation::GeluTanh : nn::Activation::Silu;
}

}  // namespace plait::models
