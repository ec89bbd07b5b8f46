#include <plait/models/chat.h>

#include <cmath>

#include "tests/core/io/scratch_files.h"
#include "tests/core/models/scripted_model.h"
#include "tests/support/expect_error.h"

namespace plait::test {
namespace {

using models::Completion;
using models::GenerateOptions;
using models::LanguageModel;
using models::StopReason;
using Ids = std::vector<models::TokenId>;
using Texts = std::vector<std::string>;

class Generation : public testing::Test, protected ScratchFiles {
 protected:
  Generation() { save_scripted_model(path("")); }

  LanguageModel load() const { return LanguageModel::load(path("")); }
  LanguageModel load_with(const char* generation_config) const {
    std::ofstream(path("generation_config.json")) << generation_config;
    return load();
  }
  Completion complete(const GenerateOptions& options) const {
    return load().complete({{0}}, options)[0];
  }

  /// Each call's text.
  Texts stream(const GenerateOptions& options, std::size_t most = 99) const {
    Texts pieces;
    load().generate("one", options, [&](std::string_view text) {
      pieces.emplace_back(text);
      return pieces.size() < most;
    });
    return pieces;
  }
};

TEST_F(Generation, EndsAtATokenThatOnlyTheTokenizerNames) {
  const Completion completion = complete({});
  EXPECT_EQ(completion.text, ", two, thré");
  EXPECT_EQ(completion.ids, (Ids{1, 2, 3, 4, 5, 6, 7}));
  EXPECT_EQ(completion.stop_reason, StopReason::EndToken);
  EXPECT_EQ(complete({.max_new_tokens = 8, .ignore_eos = true, .skip_special_tokens = false}).text,
            ", two, thré<e><u>");
}

TEST_F(Generation, AnyEndIdOfAListEndsIt) {
  EXPECT_EQ(load_with(R"({"eos_token_id": [11, 3]})").generate(Ids{0}), (Ids{1, 2, 3}));
  EXPECT_EQ(complete({.stop_ids = {2}}).text, ",");
}

TEST_F(Generation, StreamsWholeCharactersAndKeepsACutOne) {
  EXPECT_EQ(stream({}), (Texts{",", " two", ", ", "thr", "é"}));
  EXPECT_EQ(stream({.max_new_tokens = 5}).back(), "\xEF\xBF\xBD");
  EXPECT_EQ(stream({}, 2), (Texts{",", " two"}));
}

TEST_F(Generation, AFirstSpaceIsKeptOnlyAfterText) {
  std::ofstream(path("tokenizer.json")) << tokenizer_files::file(
      R"("added_tokens":[{"content":"<e>","special":true}],
         "decoder":{"type":"Metaspace","replacement":"▁","prepend_scheme":"first"},)",
      tokenizer_files::vocab({"<e>", "▁b", "a", "▁c"}) + R"(,"merges":[])");
  EXPECT_EQ(load().complete({{0, 2}}, {.max_new_tokens = 1})[0].text, " c");
  EXPECT_EQ(load().complete({{0}}, {.max_new_tokens = 1})[0].text, "b");
}

TEST_F(Generation, WhatMayBecomeAStopStringIsHeldBack) {
  EXPECT_EQ(stream({.stop = {"o, t"}}), (Texts{",", " tw"}));
  EXPECT_EQ(stream({.stop = {"o, x"}}), (Texts{",", " tw", "o, thr", "é"}));
  EXPECT_EQ(stream({.max_new_tokens = 3, .stop = {"o, t"}}), (Texts{",", " tw", "o, "}));
  const Completion completion = complete({.stop = {"hr", "o, t"}});
  EXPECT_EQ(completion.text, ", tw");
  EXPECT_EQ(completion.ids.size(), 4);
  EXPECT_EQ(completion.stop_reason, StopReason::StopString);
  EXPECT_ERROR(InvalidArgument, "is empty", complete({.stop = {""}}));
}

TEST_F(Generation, StopsWhereTheContextEnds) {
  const Completion completion = complete({.ignore_eos = true});
  EXPECT_EQ(completion.ids.size(), 40);
  EXPECT_EQ(completion.stop_reason, StopReason::ContextFull);
  EXPECT_ERROR(OutOfRange, "41 tokens are past the model's context of 40",
               load().generate(Ids(41)));
  EXPECT_ERROR(InvalidArgument, "the prompt is empty", load().generate(""));
  EXPECT_ERROR(InvalidArgument, "prompt 1: the prompt is empty", load().generate({"one", ""}));
  EXPECT_EQ(complete({.max_new_tokens = 0}).ids, Ids());
}

TEST_F(Generation, LogProbabilitiesAreTheModelsOwn) {
  const Completion completion =
      complete({.max_new_tokens = 2, .temperature = 0.01, .log_probabilities = 99});
  const double likeliest = std::sqrt(12);  // a row of the identity, once it is normalized
  const double total = std::log(std::exp(likeliest) + 11);
  EXPECT_NEAR(completion.log_probabilities.at(1), likeliest - total, 1e-4);
  ASSERT_EQ(completion.alternatives.at(1).size(), 12);
  EXPECT_EQ(completion.alternatives[1][0].id, 2);
  EXPECT_NEAR(completion.alternatives[1][1].log_probability, -total, 1e-4);
}

TEST_F(Generation, EachOfManyPromptsIsAsItIsAloneAndMayBeCancelledAlone) {
  const LanguageModel model = load();
  std::vector<Ids> prompts(70);
  for (int i = 0; i < 70; ++i) prompts[i].assign(1 + i % 30, i % 12);
  const GenerateOptions options = {.max_new_tokens = 9, .temperature = 2, .seed = 5};
  const std::vector<Completion> all = model.complete(
      prompts, options, [](const models::NewToken& token) { return token.prompt != 0; });
  EXPECT_EQ(all[0].ids.size(), 1);
  for (int i = 1; i < 70; ++i) EXPECT_EQ(all[i].ids, model.generate(prompts[i], options));
  EXPECT_EQ(model.generate({"one", "thr"}), (Texts{", two, thré", "é"}));
}

TEST_F(Generation, TheModelsOwnSettingsAreHonouredOrRefusedByName) {
  const Ids prompt = {1, 0};
  EXPECT_EQ(load_with(R"({"max_new_tokens": 2})").generate(prompt), (Ids{1, 2}));
  EXPECT_EQ(load_with(R"({"stop_strings": "tw"})").generate("one"), ", ");
  EXPECT_EQ(load_with(R"({"top_k": 1})").generate(prompt, {.temperature = 99}).size(), 7);
  EXPECT_EQ(load_with(R"({"top_k": -1})").generation_defaults().top_k, 0);
  const LanguageModel penalized = load_with(R"({"repetition_penalty": 1e30})");
  const auto first_ids = [&](std::optional<double> penalty) {
    std::set<models::TokenId> ids;
    for (int seed = 0; seed < 20; ++seed) {
      ids.insert(penalized.generate(prompt, {1, 0.1, {}, {}, {}, penalty, 0, 0, seed})[0]);
    }
    return ids.size();
  };
  EXPECT_GT(first_ids({}), 3);
  EXPECT_EQ(first_ids(1), 1);
  EXPECT_EQ(
      load_with(R"({"do_sample": true, "temperature": 0.5})").generation_defaults().temperature,
      0.5);
  EXPECT_ERROR(Unsupported, "generation_config.json\": num_beams is 4",
               load_with(R"({"num_beams": 4})").generate(prompt));
  EXPECT_EQ(load_with(R"({"typical_p": 0.5})").generate(prompt).size(), 7);
  EXPECT_ERROR(Unsupported, "typical_p is 0.5", complete({.temperature = 1}));
  EXPECT_ERROR(Parse, "generation_config.json\": it is empty", load_with(""));
}

TEST_F(Generation, AChatTurnComputesOnlyWhatIsNew) {
  models::Chat chat(load(), {.system = "one"});
  EXPECT_EQ(chat.send("thr", {.max_new_tokens = 2}), ", two");
  EXPECT_EQ(chat.last_completion().prompt_tokens, 7);
  EXPECT_EQ(chat.send("e"), ", two, thré");
  EXPECT_EQ(chat.last_completion().cached_tokens, 8);
  EXPECT_EQ(chat.last_completion().prompt_tokens, 14);
  EXPECT_ERROR(OutOfRange, "past the model's context of 40", chat.send(std::string(40, 'e')));
  EXPECT_EQ(chat.messages().size(), 5);
  chat.reset();
  EXPECT_EQ(chat.messages().size(), 1);
}

TEST_F(Generation, ASpecialTokenInAMessageIsPlainText) {
  models::Chat chat(load());
  chat.send("<e><e>");
  EXPECT_EQ(chat.last_completion().prompt_tokens, 7);  // its vocabulary has `<` and `e`, but no `>`
  std::filesystem::remove(path("tokenizer_config.json"));
  EXPECT_ERROR(InvalidArgument, "no chat template", models::Chat(load()));
}

}  // namespace
}  // namespace plait::test
