// Llama 2 and 3, and Mistral.

#include "decoder/families.h"
#include "decoder/rope.h"
#include "layers.h"

namespace plait::models {

void read_like_llama(const Settings& config, DecoderDescription& model) {
  read_llama_sizes(config, model);
  model.activation = read_activation(config, "hidden_act", "silu");
  model.rope = read_rope(config, rope_section(config), config.positive("rope_theta", 10000), model);
}

namespace {

void read_llama(const Settings& config, DecoderDescription& model) {
  model.context = 2048;
  read_like_llama(config, model);
  read_attention_bias(config, model);
  if (config.flag("mlp_bias", false)) model.biased.insert({"ffn_gate", "ffn_up", "ffn_down"});
}

void read_mistral(const Settings& config, DecoderDescription& model) {
  model.context = 131072;
  model.groups = 8;
  read_like_llama(config, model);
  read_windows(
      config, window_or(config, 4096), [](std::int64_t) { return true; }, model);
}

}  // namespace

const Family kLlama = {.model_type = "llama",
                       .architecture = "llama",
                       .read_config = read_llama,
                       .is_interleaved_in_gguf = true};

const Family kMistral = {.model_type = "mistral",
                         .architecture = "llama",
                         .read_config = read_mistral,
                         .is_interleaved_in_gguf = true};

}  // namespace plait::models
