// From a model's files to its logits.

#include <plait/io/gguf.h>
#include <plait/models/language_model.h>

#include <algorithm>
#include <thread>

#include "tests/core/io/scratch_files.h"
#include "tests/core/models/tiny_decoder.h"
#include "tests/support/device_test.h"
#include "tests/support/expect_error.h"
#include "tests/support/heap_counter.h"

namespace plait::test {
namespace {

using models::LanguageModel;
using models::Sequence;
using models::TokenId;
using models::TokenIds;
using enum Architecture;

std::vector<TokenId> some_ids(TokenId count, TokenId first = 3) {
  std::vector<TokenId> ids(count);
  for (TokenId i = 0; i < count; ++i) ids[i] = (i * i + 7 * i + first) % TinyDecoder::kVocabulary;
  return ids;
}

Array last_logits(TinyDecoder& tiny, TokenIds ids) {
  return Array::of(tiny.forward({ids.begin(), ids.end()}).tensor()[-1]);
}

class DecoderFiles : protected ScratchFiles {
 protected:
  LanguageModel load(const TinyDecoder& tiny, const models::LoadOptions& options = {}) const {
    tiny.save(path(""));
    return LanguageModel::load(path(""), options);
  }

  /// Feeds the tokens in pieces of these lengths.
  void check_pieces(TinyDecoder tiny, Device device, const Dims& pieces) const {
    TokenId total = 0;
    for (const std::int64_t count : pieces) total += static_cast<TokenId>(count);
    const std::vector<TokenId> ids = some_ids(total);
    const Tensor expected = tiny.forward(ids).tensor();
    const LanguageModel model = load(tiny, {device});
    EXPECT_TRUE(is_close(model.logits(ids), Array::of(expected), 5e-5));
    Sequence sequence(model);
    for (const std::int64_t count : pieces) {
      const Tensor logits = sequence.feed(std::span(ids).subspan(sequence.size(), count));
      EXPECT_TRUE(is_close(logits, Array::of(expected[sequence.size() - 1]), 5e-5));
    }
  }
};

class Decoders : public DeviceTest, protected DecoderFiles {};
PLAIT_TEST_ON_EVERY_DEVICE(Decoders);

TEST_P(Decoders, WithACacheMatchTheReferenceWithoutOne) {
  check_pieces({Gpt2, kFloat16}, device(), {4, 2, 1});
  check_pieces({Llama, kBFloat16}, device(), {9, 1, 1, 1, 3});
  check_pieces({Gemma2, kFloat32}, device(), {5, 1, 2});
}

TEST_P(Decoders, EachSequenceOfABatchIsAsItIsAlone) {
  TinyDecoder tiny(Llama, kFloat32);
  const LanguageModel model = load(tiny, {device()});
  Sequence first(model);
  Sequence second(model);
  second.feed({5, 6});
  Sequence* const both[] = {&first, &second};
  const std::vector<TokenId> more = some_ids(4);
  const TokenIds ids[] = {more, std::span(more).last(1)};
  const Tensor logits = empty({2, model.vocab_size()}, {.device = device()});
  Sequence::feed(both, ids, logits);
  EXPECT_TRUE(is_close(logits[0], last_logits(tiny, more), 5e-5));
  EXPECT_TRUE(is_close(logits[1], last_logits(tiny, {5, 6, more[3]}), 5e-5));

  std::vector<TokenId> greedy = {5, 6};
  const auto completions = model.complete({more, greedy}, {.max_new_tokens = 3});
  for (const TokenId id : completions[1].ids) {
    const std::vector<double> expected = last_logits(tiny, greedy).values;
    EXPECT_EQ(id, std::ranges::max_element(expected) - expected.begin());
    greedy.push_back(id);
  }
}

TEST_P(Decoders, ADrawnTextKeepsItsSeedAndPenaltiesWhenAnEarlierOneEnds) {
  TinyDecoder tiny(Llama, kFloat32);
  const models::GenerateOptions options = {.max_new_tokens = 4,
                                           .temperature = 1,
                                           .repetition_penalty = 50,
                                           .frequency_penalty = -4,
                                           .seed = 3};
  const std::vector<std::vector<TokenId>> prompts = {{1}, {5, 6}};
  const auto both = load(tiny, {device()}).complete(prompts, options, [](const auto& token) {
    return token.prompt == 1;
  });
  EXPECT_EQ(both[1].ids, load(tiny, {}).generate(prompts[1], options));
}

class Decoder : public testing::Test, protected DecoderFiles {};

TEST_F(Decoder, ALongPromptGoesThroughInPiecesAndTheCacheGrows) {
  check_pieces({Llama, kFloat32}, Device::cpu(), {2, TinyDecoder::kContext - 3, 1});
}

TEST_F(Decoder, AForkSharesNothingAndARewindForgets) {
  static_assert(!std::is_copy_constructible_v<Sequence>);
  TinyDecoder tiny(Gemma2, kFloat32);
  Sequence sequence(load(tiny));
  sequence.feed({1, 2, 3, 4, 5});
  Sequence fork = sequence.fork();
  sequence.rewind(2);
  EXPECT_TRUE(is_close(sequence.feed({9, 9}), last_logits(tiny, {1, 2, 9, 9}), 5e-5));
  EXPECT_TRUE(is_close(fork.feed({7}), last_logits(tiny, {1, 2, 3, 4, 5, 7}), 5e-5));
  EXPECT_TRUE(
      is_close(sequence.feed(sequence.ids()), last_logits(tiny, {1, 2, 9, 9, 1, 2, 9, 9}), 5e-5));
  sequence.reset();
  EXPECT_TRUE(is_close(sequence.feed({8}), last_logits(tiny, {8}), 5e-5));
  EXPECT_ERROR(OutOfRange, "cannot keep 2 of 1 tokens", sequence.rewind(2));
}

TEST_F(Decoder, AFeedThatFailsLeavesTheSequenceAsItWas) {
  struct Countdown : Cancellation {
    bool is_requested() override { return --left == 0; }
    int left = -1;
  } countdown;
  TinyDecoder tiny(Llama, kFloat32);
  Sequence sequence(load(tiny), {.cancellation = &countdown});
  sequence.feed({1, 2});
  countdown.left = 2;
  EXPECT_ERROR(Cancelled, "cancelled", sequence.feed(some_ids(280)));
  EXPECT_ERROR(OutOfRange, "301 tokens are past the model's context of 300",
               sequence.feed(some_ids(299)));
  EXPECT_ERROR(OutOfRange, "the id 41 is outside", sequence.feed({3, 41}));
  EXPECT_ERROR(InvalidArgument, "the prompt is empty", sequence.feed({}));
  EXPECT_ERROR(InvalidArgument, "at most 1 rows of 41", sequence.feed({3}, empty({2, 41})));
  EXPECT_ERROR(ReadOnly, "read-only", sequence.feed({3}, empty({41}).as_read_only()));
  EXPECT_TRUE(is_close(sequence.feed({3}), last_logits(tiny, {1, 2, 3}), 5e-5));
}

TEST_F(Decoder, ThreadsShareOneModel) {
  const LanguageModel model = load({Llama, kFloat32});
  const auto generate = [&](TokenId first) {
    return model.generate(some_ids(5, first), {.max_new_tokens = 20});
  };
  std::vector<std::vector<TokenId>> results(4);
  {
    std::vector<std::jthread> threads(results.size());
    for (TokenId i = 0; i < 4; ++i) threads[i] = std::jthread([&, i] { results[i] = generate(i); });
  }
  for (TokenId i = 0; i < 4; ++i) EXPECT_EQ(results[i], generate(i));
}

TEST_F(Decoder, DecodingMakesNoHeapAllocation) {
  for (const Architecture architecture : {Gpt2, Llama, Gemma2}) {
    const LanguageModel model = load({architecture, kBFloat16});
    Sequence sequence(model);
    sequence.reserve(TinyDecoder::kContext);
    models::Sampler sampler({.temperature = 1, .top_k = 9, .top_p = 0.9, .repetition_penalty = 2});
    const Tensor logits = sequence.feed({0});
    const auto step = [&] { sequence.feed({sampler.sample(logits)}, logits); };
    step();
    const auto all_the_rest = [&] {
      while (sequence.size() < TinyDecoder::kContext) step();
    };
    EXPECT_EQ(heap_allocations_in(all_the_rest), 0);
    const auto allocations_for = [&](int count) {
      return heap_allocations_in([&] { model.complete({{1}, {2}}, {.max_new_tokens = count}); });
    };
    for (const int count : {10, 100}) allocations_for(count);  // so that their blocks are cached
    EXPECT_EQ(allocations_for(100), allocations_for(10));
  }
}

TEST_F(Decoder, AHeadThatIsThereIsUsedAndATiedFileMayHoldOnlyThat) {
  TinyDecoder tiny(Llama, kFloat32);
  tiny.config["tie_word_embeddings"] = "true";
  EXPECT_TRUE(is_close(load(tiny).logits({1, 2}), tiny.forward({1, 2}), 5e-5));
  tiny.weights["lm_head.weight"] = tiny.weights["model.embed_tokens.weight"];
  const Array tied = tiny.forward({1, 2});
  for (const char* name : {"lm_head.weight", "model.embed_tokens.weight"}) {
    TinyDecoder with_one = tiny;
    with_one.weights.erase(name);
    EXPECT_TRUE(is_close(load(with_one).logits({1, 2}), tied, 5e-5));
  }
}

TEST_F(Decoder, SettingsThatChangeNothingLoad) {
  TinyDecoder tiny(Llama, kFloat32);
  tiny.config.insert({{"hidden_act", R"("swish")"},
                      {"time_step_limit", "[0, Infinity]"},
                      {"sliding_window", "2"}});
  tiny.config["rope_scaling"] = R"({"rope_type": "default"})";
  EXPECT_TRUE(is_close(load(tiny).logits(some_ids(5)), tiny.forward(some_ids(5)), 5e-5));
}

TEST_F(Decoder, AGgufFileGivesTheLogitsOfTheFolderThatItWasMadeFrom) {
  TinyDecoder tiny(Llama, kFloat32);
  const std::pair<std::string_view, const char*> names[] = {
      {"model.embed_tokens", "token_embd"},
      {"lm_head", "output"},
      {"model.norm", "output_norm"},
      {"model.layers", "blk"},
      {"input_layernorm", "attn_norm"},
      {"post_attention_layernorm", "ffn_norm"},
      {"self_attn.o_proj", "attn_output"},
      {"self_attn.", "attn_"},
      {"mlp.", "ffn_"},
      {"_proj", ""}};
  io::GgufTensors tensors;
  for (auto [stored, weight] : tiny.weights) {
    // The file takes a row from each half of a head in turn.
    if (stored.ends_with("q_proj.weight") || stored.ends_with("k_proj.weight")) {
      weight = weight.view({-1, 2, 3, weight.size(1)}).transpose(1, 2).reshape(weight.sizes());
    }
    std::string name = stored;
    for (const auto& [from, to] : names) {
      if (name.find(from) != std::string::npos) name.replace(name.find(from), from.size(), to);
    }
    tensors[name] = weight;
  }
  const auto open = [&](io::GgufMetadata metadata, Precision precision = Precision::Exact) {
    metadata.insert({{"general.architecture", "llama"},
                     {"llama.block_count", 2U},
                     {"llama.embedding_length", 24U},
                     {"llama.feed_forward_length", 40U},
                     {"llama.attention.head_count", 4U},
                     {"llama.attention.head_count_kv", 2U},
                     {"llama.attention.layer_norm_rms_epsilon", 0.001F},
                     {"llama.rope.freq_base", 500.F}});
    io::save_gguf(tensors, path("model.gguf"), metadata);
    return LanguageModel::load(path("model.gguf"), {.precision = precision});
  };
  const Array expected = tiny.forward(some_ids(20));
  EXPECT_TRUE(is_close(open({}).logits(some_ids(20)), expected, 5e-5));
  EXPECT_TRUE(is_close(open({}, Precision::Fast).logits(some_ids(20)), expected, 5e-3));
  EXPECT_ERROR(Unsupported, "holds no tokenizer", open({}).generate("text"));
  EXPECT_ERROR(Unsupported, R"(general.architecture is "mamba")",
               open({{"general.architecture", "mamba"}}));
  EXPECT_ERROR(Unsupported, "llama.expert_count is 8", open({{"llama.expert_count", 8U}}));
  EXPECT_ERROR(Parse, "llama.embedding_length is 0", open({{"llama.embedding_length", 0U}}));
  EXPECT_ERROR(Parse, "llama.rope.dimension_count is 8",
               open({{"llama.rope.dimension_count", 8U}}));
  EXPECT_ERROR(Parse, "blk.2.attn_norm.weight is missing", open({{"llama.block_count", 3U}}));
  EXPECT_ERROR(Unsupported, R"("blk.1.attn_k.weight" has no place)",
               open({{"llama.block_count", 1U}}));
}

TEST_F(Decoder, WhatIsWrongOrNotImplementedIsRefusedByName) {
  const struct {
    Architecture architecture;
    const char *key, *value, *message;
  } cases[] = {
      {Llama, "model_type", R"("t5")",
       R"(config.json": model_type is "t5", but plait implements only gpt2, llama)"},
      {Llama, "model_type", "null", "model_type is missing"},
      {Llama, "rope_scaling", R"({"type":"new"})", R"(rope_scaling.type is "new")"},
      {Llama, "rope_parameters", R"({"rope_type":"linear"})", "rope_parameters.factor is missing"},
      {Llama, "partial_rotary_factor", "0.5", "partial_rotary_factor is 0.5"},
      {Llama, "is_causal", "false", "is_causal is false"},
      {Llama, "hidden_act", R"("relu2")", R"(hidden_act is "relu2")"},
      {Llama, "quantization_config", R"({"quant_method":"awq"})", "quantization_config"},
      {Llama, "transformers_weights", R"("tuned.safetensors")", "only model.safetensors"},
      {Llama, "attention_bias", "true", "q_proj.bias is missing"},
      {Llama, "attention_bias", "1", "must be true or false"},
      {Llama, "hidden_size", "32",
       R"(safetensors": the weight model.embed_tokens.weight has the sizes [41, 24])"},
      {Llama, "num_key_value_heads", "3", "must divide the 4 heads"},
      {Llama, "head_dim", "5", "must be even"},
      {Llama, "rms_norm_eps", "Infinity", "must be a finite number"},
      {Llama, "vocab_size", "41,", R"(config.json": invalid JSON at byte)"},
      {Gemma2, "layer_types", R"(["full_attention","linear_attention"])",
       R"(not "linear_attention")"},
      {Gemma2, "use_bidirectional_attention", "true", "use_bidirectional_attention is true"},
      {Gpt2, "n_layer", "3", "h.2.ln_1.weight is missing"},
      {Gpt2, "n_layer", "1000000", "the limit is 4096"},
      {Gpt2, "n_head", "0", "n_head is 0"},
      {Gpt2, "n_head", "5", "must divide the width, 24"},
      {Gpt2, "add_cross_attention", "true", "add_cross_attention is true"}};
  for (const auto& [architecture, key, value, message] : cases) {
    TinyDecoder tiny(architecture, kFloat32);
    tiny.config[key] = value;
    EXPECT_TRUE(mentions(refusal([&] { load(tiny); }), message));
  }
}

TEST_F(Decoder, AMissingOrDamagedFileIsNamed) {
  const TinyDecoder tiny(Llama, kFloat32);
  EXPECT_ERROR(Io, "has no tokenizer.json", load(tiny).generate("text"));
  EXPECT_ERROR(Unsupported, "cannot make \"q5_k\" weights", load(tiny, {.weights = "q5_k"}));
  EXPECT_ERROR(Unsupported, "ask for q8_0, q4_0, q4_k or q6_k", load(tiny, {.weights = "Q4_K_M"}));
  EXPECT_ERROR(Io, "there is no folder or file", LanguageModel::load(path("nöne")));
  EXPECT_ERROR(InvalidArgument, "name its folder", LanguageModel::load(path("model.safetensors")));
  std::ofstream(path("tokenizer.json")) << "{";
  EXPECT_ERROR(Parse, "tokenizer.json", load(tiny));
  EXPECT_FALSE(load(tiny, {.ids_only = true}).has_tokenizer());
  std::filesystem::remove(path("model.safetensors"));
  EXPECT_ERROR(Io, "has no model.safetensors", LanguageModel::load(path("")));
  std::filesystem::remove(path("config.json"));
  std::filesystem::create_symlink("../blobs/1", path("config.json"));
  EXPECT_ERROR(Io, "config.json\": it is a link to a missing file", LanguageModel::load(path("")));
}

}  // namespace
}  // namespace plait::test
