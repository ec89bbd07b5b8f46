#pragma once

// The parts that the decoder and the encoder are both made of.

#include <plait/nn/weight.h>

#include <stdexcept>
#include <string>

#include "model_folder.h"

namespace examples {

namespace nn = plait::nn;
using plait::Tensor;

struct Linear {
  nn::Weight weight = {};  // [outputs, inputs]
  Tensor bias = {};

  static Linear load(const ModelFolder& folder, const std::string& name, std::int64_t inputs,
                     std::int64_t outputs, bool biased = true) {
    biased = biased || folder.implies_bias(name + ".bias");
    return {folder.matrix(name + ".weight", {outputs, inputs}),
            biased ? folder.weight(name + ".bias", {outputs}) : Tensor()};
  }

  void operator()(const Tensor& out, const Tensor& x, nn::LinearOptions options = {}) const {
    options.bias = bias;
    nn::linear(out, x, weight, options);
  }
};

/// Layer normalisation; or RMS normalisation, if there is no bias.
struct Norm {
  Tensor weight = {};
  Tensor bias = {};
  double eps = 0;

  static Norm load(const ModelFolder& folder, const std::string& name, std::int64_t width,
                   double eps) {
    const bool old_names = folder.has_weight(name + ".gamma");  // as in the first BERT models
    return {folder.weight(name + (old_names ? ".gamma" : ".weight"), {width}),
            folder.weight(name + (old_names ? ".beta" : ".bias"), {width}), eps};
  }

  void operator()(const Tensor& out, const Tensor& x) const {
    if (bias.defined()) return nn::layer_norm(out, x, weight, bias, eps);
    nn::rms_norm(out, x, weight, eps);
  }
};

inline nn::Activation gelu_named(const std::string& name) {
  return name == "gelu" ? nn::Activation::Gelu : nn::Activation::GeluTanh;
}

/// Sees [tokens, heads * size] as [heads, tokens, size].
inline Tensor split_heads(const Tensor& x, std::int64_t head_size) {
  return x.view({x.size(0), -1, head_size}).transpose(0, 1);
}

/// The size of a head, where the setting `heads` cuts `width` into equal parts.
inline std::int64_t head_size_of(const ModelFolder& folder, std::int64_t width,
                                 const std::string& heads) {
  if (width % folder.size(heads) != 0) {
    throw std::runtime_error("config.json: " + heads + " must divide " + std::to_string(width));
  }
  return width / folder.size(heads);
}

inline void check_context(const ModelFolder& folder, const std::string& key, std::int64_t tokens) {
  if (tokens <= folder.size(key, tokens)) return;
  throw std::runtime_error(std::to_string(tokens) + " tokens are past the model's context of " +
                           std::to_string(folder.size(key)) + " (" + key + "); use fewer");
}

}  // namespace examples
