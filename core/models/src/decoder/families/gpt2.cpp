#include "decoder/families.h"
#include "layers.h"

namespace plait::models {
namespace {

constexpr TensorNames kNames[] = {{"token_embd", "wte"},          {"position_embd", "wpe"},
                                  {"output_norm", "ln_f"},        {"blk", "h"},
                                  {"attn_norm", "ln_1"},          {"attn_qkv", "attn.c_attn"},
                                  {"attn_output", "attn.c_proj"}, {"ffn_norm", "ln_2"},
                                  {"ffn_up", "mlp.c_fc"},         {"ffn_down", "mlp.c_proj"}};

void read_config(const Settings& config, DecoderDescription& model) {
  // transformers takes Llama's names too.
  const auto key = [&](const char* own, const char* llamas) {
    return config[llamas] ? llamas : own;
  };
  config.require("add_cross_attention", "false");
  model.vocabulary = config.size("vocab_size");
  model.context = config.size(key("n_positions", "max_position_embeddings"), 1024);
  model.width = config.size(key("n_embd", "hidden_size"));
  model.inner = config.size("n_inner", 4 * model.width);
  read_heads(config, key("n_head", "num_attention_heads"), "", "", model);
  read_layers(config, key("n_layer", "num_hidden_layers"), model);
  model.rotated = 0;
  model.eps = config.number("layer_norm_epsilon", 1e-5);
  model.activation = read_activation(config, "activation_function", "gelu_new");
  model.is_tied = true;
  model.biased = {"attn_qkv", "attn_output", "ffn_up", "ffn_down"};
  double depth = 0;
  for (DecoderDescription::Layer& layer : model.layers) {
    if (!config.flag("scale_attn_weights", true)) layer.attention_scale = 1;
    if (config.flag("scale_attn_by_inverse_layer_idx", false)) layer.attention_scale /= ++depth;
  }
}

}  // namespace

const Family kGpt2 = {.model_type = "gpt2",
                      .architecture = "gpt2",
                      .read_config = read_config,
                      .names = kNames,
                      .is_gpt2 = true,
                      .fuses_projections = true};

}  // namespace plait::models
