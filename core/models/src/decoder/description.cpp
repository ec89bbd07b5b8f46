#include "decoder/description.h"

namespace plait::models {

void for_each_tensor(const DecoderDescription& model,
                     const std::function<void(const DecoderTensor&)>& visit) {
  const Family& family = *model.family;
  std::string block;
  const auto norm = [&](const char* name, std::int64_t size) {
    visit({block + name + ".weight", {size}});
    if (family.is_gpt2) visit({block + name + ".bias", {size}});
  };
  const auto matrix = [&](const char* name, std::int64_t outputs, std::int64_t inputs) {
    visit({block + name + ".weight", {outputs, inputs}});
    if (model.biased.contains(name)) visit({block + name + ".bias", {outputs}});
  };
  const std::int64_t queries = model.heads * model.head_size;
  const std::int64_t keys = model.groups * model.head_size;

  matrix("token_embd", model.vocabulary, model.width);
  if (family.is_gpt2) matrix("position_embd", model.context, model.width);
  if (!model.is_tied) matrix("output", model.vocabulary, model.width);
  norm("output_norm", model.width);
  for (std::size_t i = 0; i < model.layers.size(); ++i) {
    block = join_text("blk.", i, ".");
    norm("attn_norm", model.width);
    if (family.fuses_projections) {
      matrix("attn_qkv", queries + 2 * keys, model.width);
    } else {
      matrix("attn_q", queries, model.width);
      matrix("attn_k", keys, model.width);
      matrix("attn_v", keys, model.width);
    }
    if (family.norms_heads) {
      norm("attn_q_norm", model.head_size);
      norm("attn_k_norm", model.head_size);
    }
    matrix("attn_output", model.width, queries);
    norm("ffn_norm", model.width);
    if (!family.is_gpt2 && !family.fuses_gate) matrix("ffn_gate", model.inner, model.width);
    matrix("ffn_up", (family.fuses_gate ? 2 : 1) * model.inner, model.width);
    matrix("ffn_down", model.width, model.inner);
    if (family.is_gemma) {
      norm("post_attention_norm", model.width);
      norm("post_ffw_norm", model.width);
    }
  }
}

}  // namespace plait::models
