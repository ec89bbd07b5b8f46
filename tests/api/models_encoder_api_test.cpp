// The API of embedders, rerankers and classifiers, used as a program uses it. Programs depend on
// every line, so later changes may only add to this file.

#include <gtest/gtest.h>
#include <plait/models/classifier.h>
#include <plait/models/embedder.h>
#include <plait/models/reranker.h>

#include "tests/core/models/tiny_bert.h"

namespace {

using namespace plait;  // from outside the namespace, as users do

class EncoderApi : public testing::Test, protected test::TinyBert {};

TEST_F(EncoderApi, Texts) {
  const std::string text = "hi";
  const std::vector<std::string> strings = {"a", "b", "c"};
  const char* const pointers[] = {"a", "b"};
  EXPECT_EQ(models::Texts({"one text", "another"}).views()[1], "another");
  EXPECT_EQ(models::Texts({{"one text", "another"}}).views().size(), 2U);
  EXPECT_EQ(models::Texts({text, "cat", std::string_view("a")}).views().size(), 3U);
  EXPECT_EQ(models::Texts(strings).views().size(), 3U);
  EXPECT_EQ(models::Texts(std::span(strings).first(1)).views().size(), 1U);
  EXPECT_EQ(models::Texts(pointers).views().size(), 2U);
}

TEST_F(EncoderApi, Embedder) {
  saved_with_steps({"Pooling"});
  write("config_sentence_transformers.json", R"({"prompts": {"query": "cat "}})");
  EXPECT_EQ(models::Embedder::load(path("")).embed({"one text", "another"}).sizes(), (Dims{2, 32}));
  const models::Embedder model = models::Embedder::load(path(""), {.device = Device::cpu()}, {});
  EXPECT_EQ(model.embed(std::vector<std::string>{"hi"}).sizes(), (Dims{1, 32}));
  EXPECT_EQ(model.embed({}).sizes(), (Dims{0, 32}));
  EXPECT_EQ(model.dimension(), 32);
  EXPECT_EQ(model.max_length(), 300);
  EXPECT_EQ(model.prompts().at("query"), "cat ");

  const models::EmbedOptions options = {.prompt = {}, .prompt_name = "query", .normalize = true};
  const std::vector<models::TokenId> ids = model.tokenizer()->encode("CAT hi", {.lowercase = true});
  EXPECT_EQ(model.embed({"hi"}, options, Context()).to_vector<float>(),
            model.embed_ids({ids}, {.normalize = true}, Context()).to_vector<float>());
}

TEST_F(EncoderApi, RerankerAndClassifier) {
  const models::Reranker reranker = models::Reranker::load(saved_with_labels({"good"}), {}, {});
  const models::EncodedPair pair = reranker.tokenizer()->encode_pair("hi", "cat");
  const std::vector<float> score = reranker.score("hi", {"cat"}, Context()).to_vector<float>();
  EXPECT_EQ(reranker.score_ids({pair}, Context()).to_vector<float>(), score);
  EXPECT_EQ(reranker.max_length(), 300);

  const models::Classifier classifier = models::Classifier::load(path(""), {}, {});
  EXPECT_EQ(classifier.labels(), std::vector<std::string>{"good"});
  EXPECT_EQ(classifier.classify({"hi", "cat"}, Context()).sizes(), (Dims{2, 1}));
  EXPECT_EQ(classifier.classify_pairs({"hi"}, {"cat"}, Context()).to_vector<float>(), score);
  EXPECT_EQ(classifier.classify_ids({pair}, Context()).to_vector<float>(), score);
  EXPECT_EQ(classifier.max_length(), 300);
  EXPECT_TRUE(classifier.tokenizer().has_value());
}

}  // namespace
