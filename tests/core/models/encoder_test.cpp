#include <plait/models/classifier.h>
#include <plait/models/embedder.h>
#include <plait/models/reranker.h>

#include <thread>

#include "tests/core/models/tiny_bert.h"
#include "tests/support/device_test.h"
#include "tests/support/expect_error.h"
#include "tests/support/pretend_threads.h"

namespace plait::test {
namespace {

using models::Classifier;
using models::Embedder;
using models::Reranker;
using Ids = std::vector<models::TokenId>;

constexpr double kTolerance = 2e-5;

/// Of mixed lengths, some of them equal.
std::vector<Ids> some_inputs(int count) {
  std::vector<Ids> inputs(count);
  for (int i = 0; i < count; ++i) {
    for (int j = 0; j <= i * i % 41; ++j) inputs[i].push_back((i + j * j) % 14);
  }
  return inputs;
}

std::string repeated(const std::string& text, int count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

class Encoders : public DeviceTest, protected TinyBert {
 protected:
  static Embedder embedder(const std::filesystem::path& folder) {
    return Embedder::load(folder, {.device = device()});
  }
};
PLAIT_TEST_ON_EVERY_DEVICE(Encoders);

TEST_P(Encoders, AFolderOfTransformersGivesEachInputsMeanInItsPlace) {
  const std::vector<Ids> inputs = some_inputs(40);
  const Tensor vectors = embedder(saved()).embed_ids(inputs);
  ASSERT_EQ(vectors.sizes(), (Dims{40, kWidth}));
  EXPECT_EQ(vectors.device(), Device::cpu());
  for (int i = 0; i < 40; i += 3) {
    EXPECT_TRUE(is_close(vectors[i], mean({inputs[i]}), kTolerance)) << i;
  }
}

TEST_P(Encoders, NarrowWeightsAreComputedInFloat32) {
  dtype = kFloat16;
  EXPECT_TRUE(is_close(embedder(saved()).embed({"hi cat"})[0], mean({{1, 3, 4, 2}}), kTolerance));
}

TEST_P(Encoders, QuantizedWeightsComeClose) {
  const Tensor vector =
      Embedder::load(saved(), {.device = device(), .weights = "q8_0"}).embed({"hi cat"})[0];
  EXPECT_TRUE(is_close(vector, mean({{1, 3, 4, 2}}), 0.1));
  EXPECT_FALSE(is_close(vector, mean({{1, 3, 4, 2}}), kTolerance));
}

TEST_P(Encoders, PoolingCanAskForTheFirstToken) {
  saved_with_steps({"Pooling", "Normalize"});
  write("Pooling/config.json",
        R"({"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false})");
  const std::vector<Ids> inputs = {{1, 3, 2}, {1, 5, 6, 2}, {1, 4, 2}, {7}};
  const Tensor vectors = embedder(path("")).embed_ids(inputs);
  for (int i = 0; i < 4; ++i) {
    EXPECT_TRUE(is_close(vectors[i], reference::l2_normalize(first({inputs[i]}), 0), kTolerance));
  }
}

TEST_P(Encoders, PoolingsStandSideBySideAndCanLeaveOutThePrompt) {
  saved_with_steps({"Pooling"});
  write("Pooling/config.json", R"({"include_prompt": false, "pooling_mode":
      ["lasttoken", "cls", "max", "mean_sqrt_len_tokens", "weightedmean"]})");
  write("config_sentence_transformers.json",
        R"({"prompts": {"query": "cat "}, "default_prompt_name": "query"})");
  write("tokenizer_config.json", R"({"sep_token": "[SEP]"})");
  const Array x = states({{1, 4, 3, 2}});
  Array expected = {{5, kWidth}, std::vector<double>(5 * kWidth)};
  for (std::int64_t i = 0; i < kWidth; ++i) {
    const double a = x.at(2, i);
    const double b = x.at(3, i);
    const double all[] = {b, a, std::max(a, b), (a + b) / std::sqrt(2), (3 * a + 4 * b) / 7};
    for (int mode = 0; mode < 5; ++mode) expected.at(mode, i) = all[mode];
  }
  EXPECT_TRUE(is_close(embedder(path("")).embed({"hi"}).view({5, kWidth}), expected, kTolerance));
}

TEST_P(Encoders, ADenseStepFrom32To5GivesFiveNumbers) {
  saved_with_steps({"Pooling", "Dense"});
  write("Dense/config.json", R"({"in_features": 32, "out_features": 5, "bias": false,
      "activation_function": "torch.nn.modules.linear.Identity"})");
  const Tensor matrix = Array::random({5, kWidth}, 1).tensor().to(kFloat32);
  io::save_safetensors({{"linear.weight", matrix}}, path("Dense/model.safetensors"));
  EXPECT_TRUE(is_close(embedder(path("")).embed({"hi"})[0],
                       reference::linear(mean({{1, 3, 2}}), Array::of(matrix)), kTolerance));
}

TEST_P(Encoders, ATextIsCutToTheFoldersLimitAndKeepsItsLastSpecialToken) {
  saved_with_steps({"Pooling"});
  write("sentence_bert_config.json", R"({"max_seq_length": 256})");
  Ids ids(256, 3);
  ids.front() = 1;
  ids.back() = 2;
  const Tensor vectors = embedder(path("")).embed({repeated("hi ", 300), "hi"});
  EXPECT_TRUE(is_close(vectors[0], mean({ids}), kTolerance));
  EXPECT_TRUE(is_close(vectors[1], mean({{1, 3, 2}}), kTolerance));
}

TEST_P(Encoders, ARerankerTellsTheQueryFromTheText) {
  const Tensor scores =
      Reranker::load(saved_with_labels({"x"}), {.device = device()}).score("hi", {"cat", "cat hi"});
  ASSERT_EQ(scores.sizes(), (Dims{2}));
  EXPECT_TRUE(
      is_close(scores.narrow(0, 0, 1), logits({{1, 3, 2, 4, 2}, {0, 0, 0, 1, 1}}, 1), kTolerance));
  EXPECT_TRUE(is_close(scores.narrow(0, 1, 1), logits({{1, 3, 2, 4, 3, 2}, {0, 0, 0, 1, 1, 1}}, 1),
                       kTolerance));
}

TEST_P(Encoders, AClassifierGivesARawLogitForEachLabel) {
  const auto model = Classifier::load(saved_with_labels({"a", "b", "c"}), {.device = device()});
  EXPECT_TRUE(is_close(model.classify({"hi", "cat"})[1], logits({{1, 4, 2}}, 3), kTolerance));
}

class EncodersOnHost : public testing::Test, protected TinyBert {};

TEST_F(EncodersOnHost, TheBitsDoNotDependOnTheThreads) {
  const Embedder model = Embedder::load(saved());
  const std::vector<Ids> inputs = some_inputs(150);
  const auto embedded = [&](Executor* executor) {
    return model.embed_ids(inputs, {}, {.executor = executor}).to_vector<float>();
  };
  PretendThreads one(1);
  const std::vector<float> expected = embedded(&one);
  for (const int count : {3, 5, 100}) {
    PretendThreads some(count);
    EXPECT_EQ(embedded(&some), expected) << count;
  }
  std::vector<std::jthread> callers(3);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] { EXPECT_EQ(embedded(nullptr), expected); });
  }
}

TEST_F(EncodersOnHost, TheStatesOfAnyNumberOfInputsFitTheSameMemory) {
  const Embedder model = Embedder::load(saved());
  const std::vector<Ids> inputs = some_inputs(1000);  // whose states alone would take 18 MB
  PretendThreads two(2);
  const Context context = {.executor = &two, .allocator = std::make_shared<Arena>(2 << 20)};
  EXPECT_TRUE(is_close(model.embed_ids(inputs, {}, context)[999], mean({inputs[999]}), kTolerance));
}

TEST_F(EncodersOnHost, ACallCanBeCancelledAtAnyPointAndIsAskedOnlyOnItsThread) {
  struct After final : Cancellation {
    bool is_requested() override {
      EXPECT_EQ(std::this_thread::get_id(), caller);
      return --left < 0;
    }
    std::thread::id caller = std::this_thread::get_id();
    int left = 0;
  } after;
  const Embedder model = Embedder::load(saved());
  const std::vector<Ids> inputs = some_inputs(150);
  for (const int questions : {0, 100, 155}) {
    after.left = questions;
    PretendThreads threads(2);
    EXPECT_ERROR(Cancelled, "cancelled",
                 model.embed_ids(inputs, {}, {.executor = &threads, .cancellation = &after}));
  }
  EXPECT_ERROR(Cancelled, "cancelled", Embedder::load(path(""), {}, {.cancellation = &after}));
  after.left = INT32_MAX;
  EXPECT_EQ(model.embed_ids(inputs, {}, {.cancellation = &after}).size(0), 150);
}

TEST_F(EncodersOnHost, AModelOfAnotherKindIsRefusedNamingItsClass) {
  EXPECT_ERROR(InvalidArgument, "load it as an Embedder", Reranker::load(saved()));
  EXPECT_ERROR(InvalidArgument, "load it as an Embedder", Classifier::load(path("")));
  EXPECT_ERROR(InvalidArgument, "is a reranker", Embedder::load(saved_with_labels({"no", "yes"})));
  EXPECT_ERROR(InvalidArgument, "has 2 labels", Reranker::load(path("")));
  EXPECT_ERROR(InvalidArgument, "is a reranker", Embedder::load(saved()));  // by its weights alone
}

TEST_F(EncodersOnHost, WhatIsNotImplementedIsRefusedByName) {
  for (const std::string member :
       {R"("position_embedding_type": "relative_key")", R"("is_decoder": true)",
        R"("hidden_act": "mish")", R"("pruned_heads": {"0": [1]})", R"("auto_map": {"a": "b"})"}) {
    const std::string key = member.substr(1, member.find(':') - 2);
    EXPECT_ERROR(Unsupported, key, Embedder::load(saved(member + ",")));
  }
  EXPECT_ERROR(Unsupported, "models.LSTM", Embedder::load(saved_with_steps({"LSTM", "Pooling"})));
  EXPECT_ERROR(Unsupported, "Dense as step 1", Embedder::load(saved_with_steps({"Dense"})));
  EXPECT_ERROR(Unsupported, "no Pooling", Embedder::load(saved_with_steps({})));

  struct Case {
    const char *file, *json, *phrase;
  };
  for (const Case& each : std::initializer_list<Case>{
           {"config.json", R"({"model_type": "gpt2"})", R"(model_type is "gpt2")"},
           {"Pooling/config.json", R"({"pooling_mode": ["mean", "median"]})", "median"},
           {"Normalize/config.json", R"({"module_input_name": "token_embeddings"})", "input_name"},
           {"sentence_bert_config.json", R"({"query_length": 8})", "query_length"},
           {"sentence_bert_config.json", R"({"model_args": {"a": 1}})", "model_args"},
           {"tokenizer_config.json", R"({"truncation_side": "left"})", "truncation_side"},
           {"config_sentence_transformers.json", R"({"model_type": "SparseEncoder"})", "Sparse"}}) {
    saved_with_steps({"Pooling", "Normalize"});
    write(each.file, each.json);
    EXPECT_ERROR(Unsupported, each.phrase, Embedder::load(path("")));
    std::filesystem::remove(path(each.file));
  }
}

TEST_F(EncodersOnHost, ADamagedFolderIsRefusedNamingTheFileAndTheCause) {
  write("1_Pooling/config.json", "{}");
  EXPECT_ERROR(Io, "not the modules.json", Embedder::load(saved()));
  saved_with_steps({"Pooling"});
  write("config_sentence_transformers.json", R"({"default_prompt_name": "query"})");
  EXPECT_ERROR(Parse, "default_prompt_name is \"query\"", Embedder::load(path("")));
  write("Pooling/config.json", R"({"word_embedding_dimension": 16})");
  EXPECT_ERROR(Parse, "the step before gives 32", Embedder::load(path("")));
  std::filesystem::remove(path("Pooling/config.json"));
  EXPECT_ERROR(Io, "Pooling/config.json", Embedder::load(path("")));
  write("modules.json", R"([{"path": "..", "type": "sentence_transformers.models.Transformer"}])");
  EXPECT_ERROR(Parse, "leaves the model's folder", Embedder::load(path("")));
  write("modules.json", "{}");
  EXPECT_ERROR(Parse, "modules.json", Embedder::load(path("")));
}

TEST_F(EncodersOnHost, ABadInputIsRefusedByItsIndex) {
  const Embedder model = Embedder::load(saved());
  EXPECT_ERROR(OutOfRange, "input 1: it has the id 14", model.embed_ids({{1}, {1, 14}}));
  EXPECT_ERROR(OutOfRange, "the id -1", model.embed_ids({{-1}}));
  EXPECT_ERROR(OutOfRange, "301 tokens are past", model.embed_ids({Ids(301)}));
  EXPECT_ERROR(InvalidArgument, "input 0: it has no tokens", model.embed_ids({Ids()}));
  EXPECT_ERROR(InvalidArgument, "input 1: Tokenizer::encode", model.embed({"hi", "\xFF"}));
  EXPECT_ERROR(InvalidArgument, "named \"query\"", model.embed({"hi"}, {.prompt_name = "query"}));
  EXPECT_ERROR(InvalidArgument, "take no prompt", model.embed_ids({{1}}, {.prompt = "hi"}));

  const Classifier pairs = Classifier::load(saved_with_labels({"no", "yes"}));
  EXPECT_ERROR(OutOfRange, "type id 2", pairs.classify_ids({{{1, 2}, {0, 2}}}));
  EXPECT_ERROR(InvalidArgument, "2 ids, but 1 type", pairs.classify_ids({{{1, 2}, {0}}}));
  EXPECT_ERROR(InvalidArgument, "2 first texts", pairs.classify_pairs({"a", "b"}, {"c"}));
}

TEST_F(EncodersOnHost, WithoutATokenizerAModelTakesOnlyIds) {
  saved();
  write("tokenizer.json", "damaged");
  EXPECT_ERROR(InvalidArgument, "ids_only",
               Embedder::load(path(""), {.ids_only = true}).embed({""}));
  std::filesystem::remove(path("tokenizer.json"));
  const Embedder model = Embedder::load(path(""));
  EXPECT_ERROR(InvalidArgument, "has no tokenizer.json", model.embed({"hi"}));
  EXPECT_TRUE(is_close(model.embed_ids({{1, 3, 2}})[0], mean({{1, 3, 2}}), kTolerance));
}

}  // namespace
}  // namespace plait::test
