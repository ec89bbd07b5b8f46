// Qwen 2 and 3.

#include "decoder/families.h"

namespace plait::models {
namespace {

void read_qwen(const Settings& config, DecoderDescription& model) {
  model.context = 32768;
  model.groups = 32;
  read_like_llama(config, model);
  const std::int64_t first = config.count("max_window_layers", 28);
  read_windows(
      config, config.flag("use_sliding_window", false) ? window_or(config, 4096) : 0,
      [&](std::int64_t layer) { return layer >= first; }, model);
}

void read_qwen2(const Settings& config, DecoderDescription& model) {
  read_qwen(config, model);
  model.biased = {"attn_q", "attn_k", "attn_v"};
}

void read_qwen3(const Settings& config, DecoderDescription& model) {
  model.head_size = 128;
  read_qwen(config, model);
  read_attention_bias(config, model);
}

}  // namespace

const Family kQwen2 = {.model_type = "qwen2", .architecture = "qwen2", .read_config = read_qwen2};

const Family kQwen3 = {
    .model_type = "qwen3", .architecture = "qwen3", .read_config = read_qwen3, .norms_heads = true};

}  // namespace plait::models
