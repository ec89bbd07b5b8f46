// The models of tools/examples, from a folder to logits and embeddings.

#include "tests/core/io/scratch_files.h"
#include "tests/support/device_test.h"
#include "tests/support/heap_counter.h"
#include "tests/tools/examples/tiny_models.h"
#include "tools/examples/decoder.h"
#include "tools/examples/gguf_names.h"

namespace plait::test {
namespace {

using examples::Decoder;

std::vector<std::int64_t> some_ids(std::int64_t count) {
  std::vector<std::int64_t> ids(count);
  for (std::int64_t i = 0; i < count; ++i) ids[i] = (i * i + 7 * i + 3) % TinyModel::kVocabulary;
  return ids;
}

class ModelFiles : protected ScratchFiles {
 protected:
  examples::ModelFolder saved(const TinyModel& model, Device device = Device::cpu()) const {
    model.save(path(""));
    return {path(""), device};
  }

  /// Feeds the tokens in pieces of these lengths.
  void check_decoder(TinyModel model, Device device, const Dims& pieces) const {
    std::int64_t total = 0;
    for (const std::int64_t count : pieces) total += count;
    const Tensor expected = model.forward(some_ids(total)).tensor();
    const Tensor ids = from_values(some_ids(total), {.device = device});
    Decoder decoder(saved(model, device), total);
    std::int64_t fed = 0;
    for (const std::int64_t count : pieces) {
      const Tensor logits = decoder.feed(ids.narrow(0, fed, count));
      fed += count;
      EXPECT_TRUE(is_close(logits, Array::of(expected.select(0, fed - 1)), 5e-5)) << fed;
    }
  }
};

class NnModels : public DeviceTest, protected ModelFiles {};
PLAIT_TEST_ON_EVERY_DEVICE(NnModels);

TEST_P(NnModels, DecodersWithACacheMatchTheReferenceWithoutOne) {
  for (const Architecture architecture : {Architecture::Gpt2, Architecture::Llama}) {
    for (const ScalarType dtype : {kFloat32, kBFloat16}) {
      check_decoder({architecture, dtype}, device(), {18, 1, 1, 3});
    }
  }
}

class NnModelsOnHost : public testing::Test, protected ModelFiles {};

TEST_F(NnModelsOnHost, ALongPromptGoesThroughInPieces) {
  check_decoder({Architecture::Llama, kFloat32}, Device::cpu(), {TinyModel::kContext - 1, 1});
}

TEST_F(NnModelsOnHost, AGgufFileGivesTheLogitsOfTheFolderThatItWasMadeFrom) {
  TinyModel model(Architecture::Llama, kFloat32);
  const auto size = [&](const char* key) {
    return static_cast<unsigned>(std::stoi(model.config.at(key)));
  };
  const std::int64_t head_size = size("hidden_size") / size("num_attention_heads");
  io::GgufTensors tensors;
  for (auto [name, weight] : model.weights) {
    // The file takes a row from each half of a head in turn.
    if (name.ends_with("q_proj.weight") || name.ends_with("k_proj.weight")) {
      weight = weight.view({-1, 2, head_size / 2, weight.size(1)})
                   .transpose(1, 2)
                   .reshape(weight.sizes());
    }
    tensors[examples::gguf_name_of(name.substr(name.starts_with("model.") ? 6 : 0))] = weight;
  }
  const auto open = [&](io::GgufMetadata metadata) {
    metadata.insert(
        {{"general.architecture", "llama"},
         {"llama.block_count", size("num_hidden_layers")},
         {"llama.embedding_length", size("hidden_size")},
         {"llama.feed_forward_length", size("intermediate_size")},
         {"llama.attention.head_count", size("num_attention_heads")},
         {"llama.attention.head_count_kv", size("num_key_value_heads")},
         {"llama.attention.layer_norm_rms_epsilon", std::stof(model.config.at("rms_norm_eps"))},
         {"llama.rope.freq_base", 500.F}});
    io::save_gguf(tensors, path("model.gguf"), metadata);
    return examples::ModelFolder(path("model.gguf"), Device::cpu());
  };
  const Array expected = Array::of(model.forward(some_ids(20)).tensor().select(0, -1));
  const Tensor ids = from_values(some_ids(20));
  EXPECT_TRUE(is_close(Decoder(open({}), 20).feed(ids), expected, 5e-5));
  EXPECT_TRUE(is_close(Decoder(open({}), 20, Precision::Fast).feed(ids), expected, 5e-3));

  const auto with = [&](const char* key, const io::GgufValue& value) {
    return refusal([&] { Decoder(open({{key, value}}), 20); });
  };
  EXPECT_TRUE(mentions(with("general.architecture", "gemma"), "gemma"));
  EXPECT_TRUE(mentions(with("llama.rope.scaling.type", "yarn"), "yarn"));
  EXPECT_TRUE(mentions(with("llama.rope.scaling.factor", 8.F), "rope_scaling is 8"));
  EXPECT_TRUE(mentions(with("llama.embedding_length", 0U), "embedding_length is 0"));
  EXPECT_TRUE(mentions(with("llama.rope.dimension_count", 2U), "rotary_dim is 2"));
  EXPECT_TRUE(mentions(with("llama.block_count", 3U), "blk.2.attn_norm.weight is missing"));

  tensors["blk.0.attn_v.bias"] = ones({size("num_key_value_heads") * head_size});
  EXPECT_FALSE(is_close(Decoder(open({}), 20).feed(ids), expected, 5e-3));
}

TEST_F(NnModelsOnHost, ADecodingStepMakesNoHeapAllocation) {
  for (const Architecture architecture : {Architecture::Gpt2, Architecture::Llama}) {
    Decoder decoder(saved({architecture, kBFloat16}), TinyModel::kContext);
    const Tensor next = zeros({1}, {.dtype = kInt64});
    const auto step = [&] { nn::argmax(next, decoder.feed(next)); };
    step();
    const auto all_the_rest = [&] {
      for (std::int64_t i = 1; i < TinyModel::kContext; ++i) step();
    };
    EXPECT_EQ(heap_allocations_in(all_the_rest), 0);
  }
}

TEST_F(NnModelsOnHost, WhatIsNotImplementedIsRefusedByName) {
  const auto with = [&](Architecture architecture, const std::string& key, const char* value) {
    TinyModel model(architecture, kFloat32);
    model.config[key] = value;
    return refusal([&] { Decoder(saved(model), 10); });
  };
  using enum Architecture;
  EXPECT_TRUE(
      mentions(with(Llama, "rope_scaling", R"({"factor":8})"), R"(rope_scaling is {"factor":8})"));
  EXPECT_TRUE(mentions(with(Llama, "rope_parameters", R"({"rope_type":"yarn"})"), "yarn"));
  EXPECT_TRUE(mentions(with(Llama, "model_type", R"("t5")"), R"(model_type is "t5")"));
  EXPECT_TRUE(mentions(with(Llama, "sliding_window", "8"), "context of 8 (sliding_window)"));
  EXPECT_TRUE(mentions(with(Llama, "max_position_embeddings", "9"), "10 tokens are past"));
  EXPECT_TRUE(mentions(with(Llama, "attention_bias", "true"), "q_proj.bias is missing"));
  EXPECT_TRUE(mentions(with(Llama, "hidden_size", "32"), "embed_tokens.weight has the sizes"));
  EXPECT_TRUE(mentions(with(Gpt2, "n_layer", "1000000"), "h.2.ln_1.weight is missing"));
  EXPECT_TRUE(mentions(with(Gpt2, "n_head", "0"), "n_head is 0"));
  EXPECT_TRUE(mentions(with(Gpt2, "n_head", "5"), "n_head must divide 24"));
  EXPECT_TRUE(mentions(with(Gpt2, "n_embd", "null"), "n_embd is missing"));
  EXPECT_TRUE(mentions(with(Gpt2, "activation_function", R"("relu")"), "activation_function"));
  EXPECT_TRUE(mentions(with(Gpt2, "n_embd", "oops"), "is not a JSON object"));
}

}  // namespace
}  // namespace plait::test
