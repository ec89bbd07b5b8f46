#include "encoder.h"

namespace examples {

Tensor embed(const ModelFolder& folder, const Tensor& ids) {
  folder.choice("model_type", {"bert"});
  folder.choice("position_embedding_type", {"absolute"});
  folder.require("is_decoder", "false");
  const nn::Activation gelu =
      gelu_named(folder.choice("hidden_act", {"gelu", "gelu_new", "gelu_pytorch_tanh"}));
  const std::int64_t count = ids.size(0);
  check_context(folder, "max_position_embeddings", count);
  const std::int64_t width = folder.size("hidden_size");
  const std::int64_t inner = folder.size("intermediate_size");
  const std::int64_t head_size = head_size_of(folder, width, "num_attention_heads");
  const double eps = folder.number("layer_norm_eps", 1e-12);
  const auto table = [&](const std::string& name, const std::string& rows) {
    return folder.weight("embeddings." + name + "_embeddings.weight", {folder.size(rows), width});
  };

  const Tensor words = table("word", "vocab_size");
  const Tensor x = folder.buffer({count, width});
  nn::embedding(x, words, ids);
  nn::add(x, x, table("token_type", "type_vocab_size").select(0, 0));
  nn::add(x, x, table("position", "max_position_embeddings").narrow(0, 0, count));
  Norm::load(folder, "embeddings.LayerNorm", width, eps)(x, x);

  const Tensor query = plait::empty_like(x);
  const Tensor key = plait::empty_like(x);
  const Tensor value = plait::empty_like(x);
  const Tensor attended = plait::empty_like(x);
  const Tensor hidden = folder.buffer({count, inner});
  for (std::int64_t i = 0; i < folder.size("num_hidden_layers"); ++i) {
    const std::string at = "encoder.layer." + std::to_string(i) + ".";
    const auto linear = [&](const std::string& name, const Tensor& out, const Tensor& in,
                            const nn::LinearOptions& options = {}) {
      Linear::load(folder, at + name, in.size(1), out.size(1))(out, in, options);
    };
    const auto add_and_normalize = [&](const std::string& name, const Tensor& in) {
      linear(name + ".dense", x, in, {.residual = x});
      Norm::load(folder, at + name + ".LayerNorm", width, eps)(x, x);
    };
    linear("attention.self.query", query, x);
    linear("attention.self.key", key, x);
    linear("attention.self.value", value, x);
    nn::attention(split_heads(attended, head_size), split_heads(query, head_size),
                  split_heads(key, head_size), split_heads(value, head_size));
    add_and_normalize("attention.output", attended);
    linear("intermediate.dense", hidden, x, {.activation = gelu});
    add_and_normalize("output", hidden);
  }

  Tensor pooled = folder.buffer({width});
  nn::sum(pooled, x, 0);  // it points the same way as the mean
  nn::l2_normalize(pooled, pooled);
  return pooled;
}

}  // namespace examples
