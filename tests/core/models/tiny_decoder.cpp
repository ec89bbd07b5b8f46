#include "tests/core/models/tiny_decoder.h"

#include <plait/factories.h>

#include <cmath>
#include <fstream>
#include <utility>

namespace plait::test {
namespace {

using namespace reference;

constexpr int kLayers = 2;
constexpr std::int64_t kWidth = 24;
constexpr std::int64_t kInner = 40;
constexpr std::int64_t kHeadSize = 6;
constexpr double kEps = 0.001;

/// From [T, heads * size] to [heads, T, size], and back.
Array split(const Array& x) {
  return Array::of(x.tensor().view({x.rows(), -1, kHeadSize}).transpose(0, 1));
}
Array merge(const Array& x) { return Array::of(x.tensor().transpose(0, 1).flatten(1)); }

}  // namespace

TinyDecoder::TinyDecoder(Architecture architecture, ScalarType dtype)
    : architecture_(architecture), dtype_(dtype) {
  const auto text = [](auto number) { return std::to_string(number); };
  if (architecture == Architecture::Gpt2) {
    config = {{"model_type", R"("gpt2")"},
              {"n_layer", text(kLayers)},
              {"n_embd", text(kWidth)},
              {"n_inner", text(kInner)},
              {"n_head", text(kWidth / kHeadSize)},
              {"n_positions", text(kContext)},
              {"layer_norm_epsilon", text(kEps)}};
  } else {
    config = {{"num_hidden_layers", text(kLayers)},
              {"hidden_size", text(kWidth)},
              {"intermediate_size", text(kInner)},
              {"num_attention_heads", text(kWidth / kHeadSize)},
              {"max_position_embeddings", text(kContext)}};
  }
  if (architecture != Architecture::Gpt2) {
    config.insert(
        {{"model_type", architecture == Architecture::Llama ? R"("llama")" : R"("gemma2")"},
         {"num_key_value_heads", "2"},
         {"head_dim", text(kHeadSize)},
         {"rope_theta", "500"},
         {"rope_scaling", "null"},
         {"rms_norm_eps", text(kEps)}});
  }
  if (architecture == Architecture::Gemma2) {
    config.insert({{"sliding_window", "3"},
                   {"query_pre_attn_scalar", "4"},
                   {"attn_logit_softcapping", "2"},
                   {"final_logit_softcapping", "5"}});
  }
  config["vocab_size"] = text(kVocabulary);
  forward({0});
}

void TinyDecoder::save(const std::filesystem::path& folder) const {
  io::save_safetensors(weights, folder / "model.safetensors");
  std::ofstream file(folder / "config.json");
  const char* before = "{";
  for (const auto& [key, value] : config) {
    file << std::exchange(before, ",") << '"' << key << "\":" << value;
  }
  file << '}';
}

Array TinyDecoder::weight(const std::string& name, const Dims& sizes, double centre) {
  if (!weights.contains(name)) {
    const Array values = Array::random(sizes, static_cast<unsigned>(weights.size()), 0.5);
    weights[name] = add(values, {{}, {centre}}).tensor().to(dtype_);
  }
  return Array::of(weights[name]);
}

Array TinyDecoder::linear(const std::string& name, const Array& x, std::int64_t outputs) {
  const Array bias =
      architecture_ != Architecture::Gpt2 ? Array() : weight(name + ".bias", {outputs});
  if (architecture_ != Architecture::Gpt2) {
    return reference::linear(x, weight(name + ".weight", {outputs, x.length()}), bias);
  }
  const Tensor stored = weight(name + ".weight", {x.length(), outputs}).tensor();
  return reference::linear(x, Array::of(stored.transpose(0, 1)), bias);
}

Array TinyDecoder::norm(const std::string& name, const Array& x) {
  const Array gain = weight(name + ".weight", {kWidth}, 1);
  if (architecture_ == Architecture::Llama) return rms_norm(x, gain, kEps);
  if (architecture_ == Architecture::Gemma2) return rms_norm(x, add(gain, {{}, {1}}), kEps);
  return layer_norm(x, gain, weight(name + ".bias", {kWidth}), kEps);
}

Array TinyDecoder::forward(const std::vector<std::int32_t>& ids) {
  const Array tokens = Array::of(from_values(ids));
  const Array positions = Array::of(arange(ids.size()));
  return architecture_ == Architecture::Gpt2 ? gpt2(tokens, positions) : llama(tokens, positions);
}

Array TinyDecoder::gpt2(const Array& ids, const Array& positions) {
  const Array table = weight("transformer.wte.weight", {kVocabulary, kWidth});
  Array x = add(embedding(table, ids),
                embedding(weight("transformer.wpe.weight", {kContext, kWidth}), positions));
  for (int i = 0; i < kLayers; ++i) {
    const std::string at = "transformer.h." + std::to_string(i) + ".";
    const Tensor all = linear(at + "attn.c_attn", norm(at + "ln_1", x), 3 * kWidth).tensor();
    const auto part = [&](int n) { return split(Array::of(all.narrow(1, n * kWidth, kWidth))); };
    const Array attended = merge(attention(part(0), part(1), part(2), {.causal = true}));
    x = add(x, linear(at + "attn.c_proj", attended, kWidth));
    const Array hidden = gelu(linear(at + "mlp.c_fc", norm(at + "ln_2", x), kInner), true);
    x = add(x, linear(at + "mlp.c_proj", hidden, kWidth));
  }
  return reference::linear(norm("transformer.ln_f", x), table);
}

Array TinyDecoder::llama(const Array& ids, const Array& positions) {
  const auto rotated = [&](const Array& heads) {
    return rope(heads, Array::of(positions.tensor().expand({heads.sizes[0], -1})), {.theta = 500});
  };
  Array x = embedding(weight("model.embed_tokens.weight", {kVocabulary, kWidth}), ids);
  const bool is_gemma = architecture_ == Architecture::Gemma2;
  if (is_gemma) x = mul(x, {{}, {std::sqrt(kWidth)}});
  for (int i = 0; i < kLayers; ++i) {
    const std::string at = "model.layers." + std::to_string(i) + ".";
    Array normed = norm(at + "input_layernorm", x);
    const Array query = rotated(split(linear(at + "self_attn.q_proj", normed, kWidth)));
    const Array key = rotated(split(linear(at + "self_attn.k_proj", normed, 2 * kHeadSize)));
    const Array value = split(linear(at + "self_attn.v_proj", normed, 2 * kHeadSize));
    nn::AttentionOptions options = {.causal = true};
    if (is_gemma) options = {.causal = true, .scale = 0.5, .softcap = 2};
    if (is_gemma && i == 0) options.sliding_window = 3;
    Array branch =
        linear(at + "self_attn.o_proj", merge(attention(query, key, value, options)), kWidth);
    x = add(x, is_gemma ? norm(at + "post_attention_layernorm", branch) : branch);
    normed = norm(at + (is_gemma ? "pre_feedforward_layernorm" : "post_attention_layernorm"), x);
    const Array gate = linear(at + "mlp.gate_proj", normed, kInner);
    const Array hidden =
        mul(is_gemma ? gelu(gate, true) : silu(gate), linear(at + "mlp.up_proj", normed, kInner));
    branch = linear(at + "mlp.down_proj", hidden, kWidth);
    x = add(x, is_gemma ? norm(at + "post_feedforward_layernorm", branch) : branch);
  }
  Array logits = linear("lm_head", norm("model.norm", x), kVocabulary);
  for (double& logit : logits.values) logit = is_gemma ? 5 * std::tanh(logit / 5) : logit;
  return logits;
}

}  // namespace plait::test
