#pragma once

// A tiny BERT with weights from a seed, saved as transformers would, and what float64 makes of it.

#include <plait/factories.h>
#include <plait/io/safetensors.h>
#include <plait/message.h>
#include <plait/models/tokenizer.h>

#include <cmath>

#include "tests/core/io/raw_files.h"
#include "tests/core/models/tokenizer_files.h"
#include "tests/support/nn_reference.h"

namespace plait::test {

class TinyBert : protected ScratchFiles {
 protected:
  static constexpr std::int64_t kVocabulary = 14, kContext = 300, kWidth = 32, kHeads = 4;

  /// [tokens, width]
  Array states(const models::EncodedPair& input) {
    using namespace reference;
    const Dims count = {std::ssize(input.ids)};
    Array ids = {count, {input.ids.begin(), input.ids.end()}};
    Array types = {count, {input.type_ids.begin(), input.type_ids.end()}};
    types.values.resize(ids.values.size());
    const auto look_up = [&](const std::string& name, std::int64_t rows, const Array& indices) {
      return embedding(weight("embeddings." + name + "_embeddings.weight", {rows, kWidth}),
                       indices);
    };
    Array x = add(look_up("word", kVocabulary, ids), look_up("token_type", 2, types));
    x = norm("embeddings", add(x, look_up("position", kContext, Array::of(arange(count[0])))));
    for (const std::string at : {"encoder.layer.0.", "encoder.layer.1."}) {
      const auto heads = [&](const std::string& name) {
        const Tensor all = dense(join_text(at, "attention.self.", name), x, kWidth).tensor();
        return Array::of(all.view({count[0], kHeads, -1}).transpose(0, 1));
      };
      const Tensor attended = attention(heads("query"), heads("key"), heads("value"), {}).tensor();
      const Array merged = Array::of(attended.transpose(0, 1).reshape({-1, kWidth}));
      x = norm(at + "attention.output",
               add(x, dense(at + "attention.output.dense", merged, kWidth)));
      const Array hidden = gelu(dense(at + "intermediate.dense", x, 64), false);
      x = norm(at + "output", add(x, dense(at + "output.dense", hidden, kWidth)));
    }
    return x;
  }

  Array mean(const models::EncodedPair& input) {
    const Array total = reference::sum(Array::of(states(input).tensor().transpose(0, 1)));
    return reference::mul(total, {{}, {1.0 / static_cast<double>(input.ids.size())}});
  }

  Array first(const models::EncodedPair& input) { return Array::of(states(input).tensor()[0]); }

  Array logits(const models::EncodedPair& input, std::int64_t labels) {
    Array pooled = dense("pooler.dense", first(input), kWidth);
    for (double& value : pooled.values) value = std::tanh(value);
    return dense("classifier", pooled, labels);
  }

  /// Saves the model with `settings`, which are members of config.json, each with a comma after it.
  std::filesystem::path saved(const std::string& settings = "") {
    states({{0}});
    io::save_safetensors(weights, path("model.safetensors"));
    write("tokenizer.json", tokenizer_files::word_piece());
    write("config.json", "{" + settings + R"("model_type": "bert", "vocab_size": 14,
        "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2,
        "num_attention_heads": 4, "max_position_embeddings": 300})");
    return path("");
  }

  std::filesystem::path saved_with_labels(const std::vector<std::string>& labels) {
    logits({{0}}, std::ssize(labels));
    std::string names;
    for (std::size_t i = 0; i < labels.size(); ++i) {
      names += (i == 0 ? "\"" : ",\"") + std::to_string(i) + "\":\"" + labels[i] + '"';
    }
    return saved(R"("architectures": ["BertForSequenceClassification"], "id2label": {)" + names +
                 "},");
  }

  /// Lists these steps after the transformer, each in a folder of its name.
  std::filesystem::path saved_with_steps(const std::vector<std::string>& steps) {
    std::string list = R"([{"path": "", "type": "sentence_transformers.models.Transformer"})";
    for (const std::string& step : steps) {
      list += join_text(R"(, {"path": ")", step, R"(", "type": "sentence_transformers.models.)",
                        step, "\"}");
    }
    write("modules.json", list + "]");
    write("Pooling/config.json", "{}");
    return saved();
  }

  ScalarType dtype = kFloat32;
  io::TensorMap weights;

 private:
  /// Makes it on first use.
  Array weight(const std::string& name, const Dims& sizes, double centre = 0) {
    if (!weights.contains(name)) {
      const Array values = Array::random(sizes, static_cast<unsigned>(weights.size()), 0.4);
      weights[name] = reference::add(values, {{}, {centre}}).tensor().to(dtype);
    }
    return Array::of(weights.at(name));
  }

  Array dense(const std::string& name, const Array& x, std::int64_t outputs) {
    const Array matrix = weight(name + ".weight", {outputs, x.length()});
    return reference::linear(x, matrix, weight(name + ".bias", {outputs}));
  }

  Array norm(const std::string& name, const Array& x) {
    const Array gain = weight(name + ".LayerNorm.weight", {kWidth}, 1);
    return reference::layer_norm(x, gain, weight(name + ".LayerNorm.bias", {kWidth}), 1e-12);
  }
};

}  // namespace plait::test
