#include "decoder/files.h"

#include <plait/ops/elementwise.h>

#include <algorithm>

#include "decoder/families.h"

namespace plait::models {
namespace {

constexpr TensorNames kLlamaNames[] = {{"token_embd", "embed_tokens"},
                                       {"output", "lm_head"},
                                       {"output_norm", "norm"},
                                       {"blk", "layers"},
                                       {"attn_norm", "input_layernorm"},
                                       {"attn_q", "self_attn.q_proj"},
                                       {"attn_k", "self_attn.k_proj"},
                                       {"attn_v", "self_attn.v_proj"},
                                       {"attn_q_norm", "self_attn.q_norm"},
                                       {"attn_k_norm", "self_attn.k_norm"},
                                       {"attn_output", "self_attn.o_proj"},
                                       {"ffn_norm", "post_attention_layernorm"},
                                       {"ffn_gate", "mlp.gate_proj"},
                                       {"ffn_up", "mlp.up_proj"},
                                       {"ffn_down", "mlp.down_proj"}};

std::string_view translated(const Family& family, std::string_view word) {
  for (const auto names : {family.names, std::span<const TensorNames>(kLlamaNames)}) {
    const auto found = std::ranges::find(names, word, &TensorNames::first);
    if (found != names.end()) return found->second;
  }
  return word;
}

const Family& family_of(const Settings& config) {
  std::vector<std::string_view> types;
  for (const Family* family : kFamilies) types.push_back(family->model_type);
  if (!config["model_type"]) config.refuse("model_type", "a model needs one");
  return **std::ranges::find(kFamilies, config.choice("model_type", types), &Family::model_type);
}

}  // namespace

DecoderFiles::DecoderFiles(Checkpoint& checkpoint) : checkpoint_(checkpoint) {
  if (const std::optional<io::GgufFile>& file = checkpoint.gguf()) {
    model_ = describe_gguf(checkpoint, *file);
  } else {
    describe_folder();
  }
}

void DecoderFiles::describe_folder() {
  const Settings& whole = checkpoint_.settings();
  const JsonView type = whole["model_type"];
  const bool has_vision = type.is(JsonView::Kind::Text) && type.text() == "gemma3";
  const Settings config = has_vision ? whole.section("text_config") : whole;
  model_.family = has_vision ? &kGemma3 : &family_of(config);
  config.require("is_causal", "true");
  config.require("per_layer_config", "{}");
  model_.family->read_config(config, model_);
  if (has_vision) model_.logit_cap = 0;  // which transformers leaves out of this head
  checkpoint_.use_prefixes({"model.", "transformer.", "language_model.", "language_model.model.",
                            "model.language_model."});
  // A head that is there is used whatever the settings say, as in transformers.
  model_.is_tied = whole.flag("tie_word_embeddings", model_.is_tied) &&
                   !(checkpoint_.has(stored_name("output.weight")) &&
                     checkpoint_.has(stored_name("token_embd.weight")));
}

std::string DecoderFiles::stored_name(const std::string& name) const {
  if (checkpoint_.gguf()) return name;
  std::string stored;
  for (std::size_t at = 0, end = 0; end != name.size(); at = end + 1) {
    end = std::min(name.find('.', at), name.size());
    stored.append(at > 0 ? "." : "").append(translated(*model_.family, name.substr(at, end - at)));
  }
  return stored;
}

nn::Weight DecoderFiles::matrix(const DecoderTensor& tensor) const {
  std::string name = stored_name(tensor.name);
  if (model_.is_tied && tensor.name == "token_embd.weight" && !checkpoint_.has(name) &&
      checkpoint_.has(stored_name("output.weight"))) {
    name = stored_name("output.weight");
  }
  const bool is_transposed =
      model_.family->is_gpt2 && !checkpoint_.gguf() && tensor.name.starts_with("blk.");
  return checkpoint_.matrix(name, tensor.sizes, is_transposed);
}

Tensor DecoderFiles::vector(const DecoderTensor& tensor) const {
  Tensor values = checkpoint_.floats(stored_name(tensor.name), tensor.sizes);
  const bool lacks_one =
      model_.family->is_gemma && !checkpoint_.gguf() && tensor.name.ends_with("norm.weight");
  return lacks_one ? add(values, 1) : values;
}

}  // namespace plait::models
