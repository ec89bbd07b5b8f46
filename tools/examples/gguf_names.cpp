#include "gguf_names.h"

#include <plait/message.h>

#include <nlohmann/json.hpp>
#include <stdexcept>
#include <utility>

namespace examples {
namespace {

using Names = std::pair<std::string_view, std::string_view>;

constexpr Names kSettings[] = {{"hidden_size", "embedding_length"},
                               {"intermediate_size", "feed_forward_length"},
                               {"num_hidden_layers", "block_count"},
                               {"num_attention_heads", "attention.head_count"},
                               {"num_key_value_heads", "attention.head_count_kv"},
                               {"head_dim", "attention.key_length"},
                               {"sliding_window", "attention.sliding_window"},
                               {"rms_norm_eps", "attention.layer_norm_rms_epsilon"},
                               {"rope_theta", "rope.freq_base"},
                               {"max_position_embeddings", "context_length"}};

constexpr Names kWeights[] = {{"embed_tokens.", "token_embd."},
                              {"lm_head.", "output."},
                              {"layers.", "blk."},
                              {"input_layernorm.", "attn_norm."},
                              {"post_attention_layernorm.", "ffn_norm."},
                              {"self_attn.q_proj.", "attn_q."},
                              {"self_attn.k_proj.", "attn_k."},
                              {"self_attn.v_proj.", "attn_v."},
                              {"self_attn.o_proj.", "attn_output."},
                              {"mlp.gate_proj.", "ffn_gate."},
                              {"mlp.up_proj.", "ffn_up."},
                              {"mlp.down_proj.", "ffn_down."}};

nlohmann::json setting(const plait::io::GgufFile& file, const std::string& key) {
  const auto found = file.metadata().find(key);
  if (found == file.metadata().end()) return nullptr;
  if (const auto integer = found->second.integer()) return *integer;
  if (const auto number = found->second.number()) return *number;
  return found->second.text() != nullptr ? *found->second.text() : "neither a number nor text";
}

}  // namespace

nlohmann::json config_of(const plait::io::GgufFile& file) {
  const nlohmann::json family = setting(file, "general.architecture");
  if (family != "llama" && family != "qwen2") {
    throw std::runtime_error(
        "general.architecture is " +
        (family.is_string() ? plait::quote(family.get<std::string>()) : "missing") +
        ", but this program implements only llama and qwen2");
  }
  const auto own = [&](std::string_view key) {
    return setting(file, plait::join_text(family.get<std::string>(), ".", key));
  };
  const auto has = [&](const char* name) { return file.find(name) != nullptr; };
  nlohmann::json config = {{"model_type", family}, {"tie_word_embeddings", !has("output.weight")}};
  for (const auto& [ours, theirs] : kSettings) config[std::string(ours)] = own(theirs);
  if (const auto* table = file.find("token_embd.weight");
      table != nullptr && !table->sizes.empty()) {
    config["vocab_size"] = table->sizes[0];
  }
  if (has("rope_freqs.weight")) config["rope_scaling"] = "rope_freqs.weight";
  const nlohmann::json type = own("rope.scaling.type");
  for (const char* key : {"rope.scale_linear", "rope.scaling.factor"}) {
    const nlohmann::json factor = own(key);
    if (factor != nullptr && factor != 0 && factor != 1 && type != "none")
      config["rope_scaling"] = factor;
  }
  if (type != nullptr && type != "none" && type != "linear") config["rope_scaling"] = type;
  config["rotary_dim"] = own("rope.dimension_count");
  return config;
}

std::string gguf_name_of(std::string name) {
  for (const auto& [ours, theirs] : kSettings) {
    if (name == ours) return std::string(theirs);
  }
  if (name.starts_with("norm.")) return "output_" + name;
  for (const auto& [ours, theirs] : kWeights) {
    if (const std::size_t at = name.find(ours); at != std::string::npos) {
      name.replace(at, ours.size(), theirs);
    }
  }
  return name;
}

}  // namespace examples
