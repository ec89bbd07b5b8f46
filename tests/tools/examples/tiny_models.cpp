#include "tests/tools/examples/tiny_models.h"

#include <plait/factories.h>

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

TinyModel::TinyModel(Architecture architecture, ScalarType dtype)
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
  if (architecture == Architecture::Llama) {
    config.insert({{"model_type", R"("llama")"},
                   {"num_key_value_heads", "2"},
                   {"rope_theta", "500"},
                   {"rope_scaling", "null"},
                   {"rms_norm_eps", text(kEps)}});
  } else if (architecture == Architecture::Bert) {
    config.insert(
        {{"model_type", R"("bert")"}, {"type_vocab_size", "2"}, {"layer_norm_eps", text(kEps)}});
  }
  config["vocab_size"] = text(kVocabulary);
  forward({0});
}

void TinyModel::save(const std::filesystem::path& folder) const {
  io::save_safetensors(weights, folder / "model.safetensors");
  std::ofstream file(folder / "config.json");
  const char* before = "{";
  for (const auto& [key, value] : config) {
    file << std::exchange(before, ",") << '"' << key << "\":" << value;
  }
  file << '}';
}

Array TinyModel::weight(const std::string& name, const Dims& sizes, double centre) {
  if (!weights.contains(name)) {
    const Array values = Array::random(sizes, static_cast<unsigned>(weights.size()), 0.5);
    weights[name] = add(values, {{}, {centre}}).tensor().to(dtype_);
  }
  return Array::of(weights[name]);
}

Array TinyModel::linear(const std::string& name, const Array& x, std::int64_t outputs) {
  const Array bias =
      architecture_ == Architecture::Llama ? Array() : weight(name + ".bias", {outputs});
  if (architecture_ != Architecture::Gpt2) {
    return reference::linear(x, weight(name + ".weight", {outputs, x.length()}), bias);
  }
  const Tensor stored = weight(name + ".weight", {x.length(), outputs}).tensor();
  return reference::linear(x, Array::of(stored.transpose(0, 1)), bias);
}

Array TinyModel::norm(const std::string& name, const Array& x) {
  const Array gain = weight(name + ".weight", {kWidth}, 1);
  if (architecture_ == Architecture::Llama) return rms_norm(x, gain, kEps);
  return layer_norm(x, gain, weight(name + ".bias", {kWidth}), kEps);
}

Array TinyModel::forward(const std::vector<std::int64_t>& ids) {
  const Array tokens = Array::of(from_values(ids));
  const Array positions = Array::of(arange(ids.size()));
  if (architecture_ == Architecture::Gpt2) return gpt2(tokens, positions);
  return architecture_ == Architecture::Llama ? llama(tokens, positions) : bert(tokens, positions);
}

Array TinyModel::gpt2(const Array& ids, const Array& positions) {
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

Array TinyModel::llama(const Array& ids, const Array& positions) {
  const auto rotated = [&](const Array& heads) {
    return rope(heads, Array::of(positions.tensor().expand({heads.sizes[0], -1})), {.theta = 500});
  };
  Array x = embedding(weight("model.embed_tokens.weight", {kVocabulary, kWidth}), ids);
  for (int i = 0; i < kLayers; ++i) {
    const std::string at = "model.layers." + std::to_string(i) + ".";
    Array normed = norm(at + "input_layernorm", x);
    const Array query = rotated(split(linear(at + "self_attn.q_proj", normed, kWidth)));
    const Array key = rotated(split(linear(at + "self_attn.k_proj", normed, 2 * kHeadSize)));
    const Array value = split(linear(at + "self_attn.v_proj", normed, 2 * kHeadSize));
    const Array attended = merge(attention(query, key, value, {.causal = true}));
    x = add(x, linear(at + "self_attn.o_proj", attended, kWidth));
    normed = norm(at + "post_attention_layernorm", x);
    const Array gate = silu(linear(at + "mlp.gate_proj", normed, kInner));
    const Array hidden = mul(gate, linear(at + "mlp.up_proj", normed, kInner));
    x = add(x, linear(at + "mlp.down_proj", hidden, kWidth));
  }
  return linear("lm_head", norm("model.norm", x), kVocabulary);
}

Array TinyModel::bert(const Array& ids, const Array& positions) {
  const auto look_up = [&](const std::string& name, std::int64_t rows, const Array& indices) {
    return embedding(weight("embeddings." + name + "_embeddings.weight", {rows, kWidth}), indices);
  };
  Array x = look_up("word", kVocabulary, ids);
  x = add(x, look_up("position", kContext, positions));
  x = add(x, look_up("token_type", 2, {{1}, {0}}));
  x = norm("embeddings.LayerNorm", x);
  for (int i = 0; i < kLayers; ++i) {
    const std::string at = "encoder.layer." + std::to_string(i) + ".";
    const Array query = split(linear(at + "attention.self.query", x, kWidth));
    const Array key = split(linear(at + "attention.self.key", x, kWidth));
    const Array value = split(linear(at + "attention.self.value", x, kWidth));
    x = add(x,
            linear(at + "attention.output.dense", merge(attention(query, key, value, {})), kWidth));
    x = norm(at + "attention.output.LayerNorm", x);
    const Array hidden = gelu(linear(at + "intermediate.dense", x, kInner), false);
    x = add(x, linear(at + "output.dense", hidden, kWidth));
    x = norm(at + "output.LayerNorm", x);
  }
  const Array total = sum(Array::of(x.tensor().transpose(0, 1)));
  return l2_normalize(mul(total, {{}, {1.0 / x.rows()}}), 1e-12);
}

}  // namespace plait::test
