#include "decoder.h"

#include <algorithm>

namespace examples {
namespace {

// A long prompt goes through in pieces, so that the buffers stay small.
constexpr std::int64_t kMostTokensAtOnce = 256;

/// Floats are multiplied as fast where they lie in their file.
nn::Weight packed(const nn::Weight& weight) {
  return weight.format() == nn::WeightFormat::Dense ? weight : weight.packed();
}

}  // namespace

Decoder::Decoder(const ModelFolder& folder, std::int64_t capacity,
                 std::optional<plait::Precision> precision)
    : precision_(precision.value_or(folder.is_quantized() ? plait::Precision::Fast
                                                          : plait::Precision::Exact)) {
  const bool gpt2 = folder.choice("model_type", {"gpt2", "llama", "mistral", "qwen2"}) == "gpt2";
  gpt2 ? load_gpt2(folder, capacity) : load_llama(folder, capacity);
  const bool tied = folder.flag("tie_word_embeddings", gpt2);
  head_ = packed(tied ? token_table_ : folder.matrix("lm_head.weight", token_table_.sizes()));
  if (tied) token_table_ = head_;

  const plait::ScalarType cached =
      precision_ == plait::Precision::Fast ? plait::kFloat16 : plait::kFloat32;
  for (Block& block : blocks_) {
    block.keys = folder.buffer({groups_, capacity, head_size_}, cached);
    block.values = folder.buffer({groups_, capacity, head_size_}, cached);
    for (Linear& layer : block.projections) layer.weight = packed(layer.weight);
    for (Linear* layer : {&block.merge, &block.gate, &block.up, &block.down}) {
      if (layer->weight.defined()) layer->weight = packed(layer->weight);
    }
  }
  const std::int64_t rows = std::min(capacity, kMostTokensAtOnce);
  positions_ = folder.positions(capacity);
  stream_ = folder.buffer({rows, token_table_.size(1)});
  branch_ = plait::empty_like(stream_);
  projected_ = folder.buffer({rows, (heads_ + 2 * groups_) * head_size_});
  attended_ = folder.buffer({rows, heads_ * head_size_});
  hidden_ = folder.buffer({rows, blocks_.front().up.weight.size(0)});
  logits_ = folder.buffer({token_table_.size(0)});
}

void Decoder::load_gpt2(const ModelFolder& folder, std::int64_t capacity) {
  folder.require("scale_attn_weights", "true");
  folder.require("scale_attn_by_inverse_layer_idx", "false");
  folder.require("add_cross_attention", "false");
  activation_ =
      gelu_named(folder.choice("activation_function", {"gelu_new", "gelu_pytorch_tanh", "gelu"}));
  check_context(folder, "n_positions", capacity);
  const std::int64_t width = folder.size("n_embd");
  const std::int64_t inner = folder.size("n_inner", 4 * width);
  const double eps = folder.number("layer_norm_epsilon", 1e-5);
  heads_ = groups_ = folder.size("n_head");
  head_size_ = head_size_of(folder, width, "n_head");

  // GPT-2 stores [inputs, outputs]. The transposed view copies nothing.
  const auto linear = [&](const std::string& name, std::int64_t inputs, std::int64_t outputs) {
    return Linear{nn::Weight(folder.weight(name + ".weight", {inputs, outputs}).transpose(0, 1)),
                  folder.weight(name + ".bias", {outputs})};
  };
  token_table_ = folder.matrix("wte.weight", {folder.size("vocab_size"), width});
  position_table_ = folder.weight("wpe.weight", {folder.size("n_positions"), width});
  for (std::int64_t i = 0; i < folder.size("n_layer"); ++i) {
    const std::string at = "h." + std::to_string(i) + ".";
    Block& block = blocks_.emplace_back(Block{});
    block.attention_norm = Norm::load(folder, at + "ln_1", width, eps);
    block.projections = {linear(at + "attn.c_attn", width, 3 * width)};
    block.merge = linear(at + "attn.c_proj", width, width);
    block.mlp_norm = Norm::load(folder, at + "ln_2", width, eps);
    block.up = linear(at + "mlp.c_fc", width, inner);
    block.down = linear(at + "mlp.c_proj", inner, width);
  }
  final_norm_ = Norm::load(folder, "ln_f", width, eps);
}

void Decoder::load_llama(const ModelFolder& folder, std::int64_t capacity) {
  folder.choice("hidden_act", {"silu"});
  folder.require("rope_scaling", "null");
  folder.choice("rope_parameters/rope_type", {"default"});
  folder.choice("rope_parameters/type", {"default"});
  folder.require("partial_rotary_factor", "1");
  folder.require("rope_parameters/partial_rotary_factor", "1");
  folder.require("rope_interleaved", "false");
  rope_.interleaved = folder.has_interleaved_heads();
  rope_.theta = folder.number("rope_parameters/rope_theta", folder.number("rope_theta", 10000));
  check_context(folder, "max_position_embeddings", capacity);
  // Until the text is longer than the window, nothing slides.
  if (folder.flag("use_sliding_window", true)) check_context(folder, "sliding_window", capacity);
  const std::int64_t width = folder.size("hidden_size");
  const std::int64_t inner = folder.size("intermediate_size");
  const double eps = folder.number("rms_norm_eps", 1e-6);
  heads_ = folder.size("num_attention_heads");
  groups_ = folder.size("num_key_value_heads", heads_);
  head_size_ = folder.size("head_dim", width / heads_);
  folder.require("rotary_dim", std::to_string(head_size_));
  const bool merge_bias = folder.flag("attention_bias", false);
  const bool projection_bias =
      merge_bias || folder.choice("model_type", {"llama", "mistral", "qwen2"}) == "qwen2";
  const bool mlp_bias = folder.flag("mlp_bias", false);

  const auto norm = [&](const std::string& name) {
    return Norm{folder.weight(name + ".weight", {width}), {}, eps};
  };
  const auto projection = [&](const std::string& name, std::int64_t heads) {
    return Linear::load(folder, name, width, heads * head_size_, projection_bias);
  };
  token_table_ = folder.matrix("embed_tokens.weight", {folder.size("vocab_size"), width});
  for (std::int64_t i = 0; i < folder.size("num_hidden_layers"); ++i) {
    const std::string at = "layers." + std::to_string(i) + ".";
    Block& block = blocks_.emplace_back(Block{});
    block.attention_norm = norm(at + "input_layernorm");
    block.projections = {projection(at + "self_attn.q_proj", heads_),
                         projection(at + "self_attn.k_proj", groups_),
                         projection(at + "self_attn.v_proj", groups_)};
    block.merge =
        Linear::load(folder, at + "self_attn.o_proj", heads_ * head_size_, width, merge_bias);
    block.mlp_norm = norm(at + "post_attention_layernorm");
    block.gate = Linear::load(folder, at + "mlp.gate_proj", width, inner, mlp_bias);
    block.up = Linear::load(folder, at + "mlp.up_proj", width, inner, mlp_bias);
    block.down = Linear::load(folder, at + "mlp.down_proj", inner, width, mlp_bias);
  }
  final_norm_ = norm("norm");
}

Tensor Decoder::feed(const Tensor& ids) {
  Tensor x;
  for (std::int64_t first = 0; first < ids.size(0); first += kMostTokensAtOnce) {
    const std::int64_t count = std::min(kMostTokensAtOnce, ids.size(0) - first);
    x = stream_.narrow(0, 0, count);
    nn::embedding(x, token_table_, ids.narrow(0, first, count));
    if (position_table_.defined()) nn::add(x, x, position_table_.narrow(0, length_, count));
    for (const Block& block : blocks_) {
      attend(block, x);
      feed_forward(block, x);
    }
    length_ += count;
  }
  const Tensor last = x.select(0, -1);
  final_norm_(last, last);
  nn::linear(logits_, last, head_, {.precision = precision_});
  return logits_;
}

void Decoder::attend(const Block& block, const Tensor& x) const {
  const std::int64_t count = x.size(0);
  const Tensor branch = branch_.narrow(0, 0, count);
  const Tensor projected = projected_.narrow(0, 0, count);
  const Tensor attended = attended_.narrow(0, 0, count);

  block.attention_norm(branch, x);
  std::int64_t column = 0;
  for (const Linear& projection : block.projections) {
    projection(projected.narrow(1, column, projection.weight.size(0)), branch,
               {.precision = precision_});
    column += projection.weight.size(0);
  }
  const Tensor all_heads = split_heads(projected, head_size_);
  if (!position_table_.defined()) {
    const Tensor queries_and_keys = all_heads.narrow(0, 0, heads_ + groups_);
    nn::rope(queries_and_keys, queries_and_keys, positions_.narrow(0, length_, count), rope_);
  }
  block.keys.narrow(1, length_, count).copy_(all_heads.narrow(0, heads_, groups_));
  block.values.narrow(1, length_, count).copy_(all_heads.narrow(0, heads_ + groups_, groups_));
  nn::attention(split_heads(attended, head_size_), all_heads.narrow(0, 0, heads_),
                block.keys.narrow(1, 0, length_ + count),
                block.values.narrow(1, 0, length_ + count), {.causal = true});
  block.merge(x, attended, {.residual = x, .precision = precision_});
}

void Decoder::feed_forward(const Block& block, const Tensor& x) const {
  const Tensor branch = branch_.narrow(0, 0, x.size(0));
  const Tensor hidden = hidden_.narrow(0, 0, x.size(0));

  block.mlp_norm(branch, x);
  if (block.gate.weight.defined()) {
    block.gate(hidden, branch, {.activation = activation_, .precision = precision_});
    block.up(hidden, branch, {.multiplier = hidden, .precision = precision_});
  } else {
    block.up(hidden, branch, {.activation = activation_, .precision = precision_});
  }
  block.down(x, hidden, {.residual = x, .precision = precision_});
}

}  // namespace examples
