#include "decoder/families.h"
#include "decoder/rope.h"

namespace plait::models {
namespace {

constexpr TensorNames kNames[] = {{"attn_qkv", "self_attn.qkv_proj"},
                                  {"ffn_up", "mlp.gate_up_proj"}};

void read_config(const Settings& config, DecoderDescription& model) {
  model.context = 4096;
  model.eps = 1e-5;
  read_llama_sizes(config, model);
  config.choice("hidden_act", {"silu", "swish"});
  const std::int64_t window = window_or(config, 0);
  for (DecoderDescription::Layer& layer : model.layers) layer.window = window;

  constexpr const char* kShare = "partial_rotary_factor";
  const Settings section = rope_section(config);
  const Settings& place = section[kShare] ? section : config;
  const double share = place.positive(kShare, 1);
  model.rotated =
      static_cast<std::int64_t>(std::min(share, 1.0) * static_cast<double>(model.head_size));
  if (share > 1 || model.rotated == 0 || model.rotated % 2 != 0) {
    place.refuse(kShare, join_text("must choose an even number of a head's ", model.head_size));
  }
  model.rope = read_rope(config, section, config.positive("rope_theta", 10000), model);
}

}  // namespace

const Family kPhi3 = {.model_type = "phi3",
                      .architecture = "phi3",
                      .read_config = read_config,
                      .names = kNames,
                      .fuses_projections = true,
                      .fuses_gate = true};

}  // namespace plait::models
