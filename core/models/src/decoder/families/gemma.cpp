// Gemma 2, and the text model of Gemma 3.

#include <cmath>

#include "decoder/families.h"
#include "decoder/rope.h"
#include "layers.h"

namespace plait::models {
namespace {

constexpr TensorNames kNames[] = {{"post_attention_norm", "post_attention_layernorm"},
                                  {"ffn_norm", "pre_feedforward_layernorm"},
                                  {"post_ffw_norm", "post_feedforward_layernorm"}};

double cap_or(const Settings& config, const char* key, double fallback) {
  return config.positive(key, config.has(key) ? 0 : fallback);
}

/// One layer in each `period` has no window.
void read_gemma(const Settings& config, std::int64_t period, DecoderDescription& model) {
  // The folders of Gemma 3 leave out whatever has its default.
  model.width = 2304;
  model.inner = 9216;
  model.layers.resize(26);
  model.heads = 8;
  model.groups = 4;
  model.head_size = 256;
  model.is_tied = true;
  config.require("use_bidirectional_attention", "false");
  read_llama_sizes(config, model);
  read_attention_bias(config, model);
  model.activation = read_activation(config, "hidden_activation", "gelu_pytorch_tanh");
  read_windows(
      config, window_or(config, 4096),
      [&](std::int64_t layer) { return (layer + 1) % period != 0; }, model);
  const double scale = 1 / std::sqrt(config.positive("query_pre_attn_scalar", 256));
  for (DecoderDescription::Layer& layer : model.layers) layer.attention_scale = scale;
}

void read_gemma2(const Settings& config, DecoderDescription& model) {
  model.vocabulary = 256000;
  model.context = 8192;
  read_gemma(config, 2, model);
  model.attention_cap = cap_or(config, "attn_logit_softcapping", 50);
  model.logit_cap = cap_or(config, "final_logit_softcapping", 30);
  model.rope = read_rope(config, rope_section(config), config.positive("rope_theta", 10000), model);
}

void read_gemma3(const Settings& config, DecoderDescription& model) {
  model.vocabulary = 262208;
  model.context = 131072;
  read_gemma(config, config.size("sliding_window_pattern", 6), model);
  // transformers reads this key and then does not use it, so its meaning is in doubt.
  config.require("attn_logit_softcapping", "null");
  model.logit_cap = cap_or(config, "final_logit_softcapping", 0);
  const Settings by_layer = config.section("rope_parameters");
  const Settings full = by_layer.section("full_attention");
  model.rope = read_rope(config, config["rope_scaling"] ? config.section("rope_scaling") : full,
                         full.positive("rope_theta", config.positive("rope_theta", 1e6)), model);
  model.window_rope = read_rope(config, by_layer.section("sliding_attention"),
                                config.positive("rope_local_base_freq", 10000), model);
}

}  // namespace

const Family kGemma2 = {.model_type = "gemma2",
                        .architecture = "gemma2",
                        .read_config = read_gemma2,
                        .names = kNames,
                        .is_gemma = true};

const Family kGemma3 = {.model_type = "gemma3_text",
                        .architecture = "gemma3",
                        .read_config = read_gemma3,
                        .names = kNames,
                        .is_gemma = true,
                        .norms_heads = true};

}  // namespace plait::models
