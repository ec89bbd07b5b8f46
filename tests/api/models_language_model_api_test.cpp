// The released names of <plait/models/{load_options,generation,language_model,chat}.h>.

#include <plait/models/chat.h>

#include <sstream>

#include "tests/core/io/scratch_files.h"
#include "tests/core/models/scripted_model.h"

namespace {

using namespace plait::models;

class ApiLanguageModel : public testing::Test, protected plait::test::ScratchFiles {};

TEST_F(ApiLanguageModel, KeepsItsNames) {
  plait::test::save_scripted_model(path(""));
  const LanguageModel model = LanguageModel::load(path(""),
                                                  {.device = plait::Device::cpu(),
                                                   .weights = "q8_0",
                                                   .precision = plait::Precision::Exact,
                                                   .ids_only = false},
                                                  plait::Context());
  EXPECT_TRUE(model.has_tokenizer() && model.tokenizer().vocab_size() == model.vocab_size());
  EXPECT_TRUE(model.family() == "llama" && model.context_length() == 40);
  EXPECT_TRUE(model.device() == plait::Device::cpu() &&
              model.precision() == plait::Precision::Exact);
  EXPECT_EQ(model.end_ids(), std::vector<TokenId>{7});
  EXPECT_EQ(model.generation_defaults().temperature, 0);
  EXPECT_EQ(model.logits({0, 1}, plait::Context()).size(0), 2);

  const GenerateOptions options = {.max_new_tokens = 2,
                                   .temperature = 0,
                                   .top_k = 1,
                                   .top_p = 1,
                                   .min_p = 0,
                                   .repetition_penalty = 1,
                                   .presence_penalty = 0,
                                   .frequency_penalty = 0,
                                   .seed = 1,
                                   .stop = {"x", "y"},
                                   .stop_ids = {11},
                                   .ignore_eos = false,
                                   .skip_special_tokens = true,
                                   .log_probabilities = 1,
                                   .progress = [](std::int64_t, std::int64_t) {}};
  const TextCallback on_text = [](std::string_view) { return true; };
  const TokenCallback on_token = [](const NewToken& token) {
    return token.prompt == 0 && token.id > 0 && !token.text.empty();
  };
  EXPECT_EQ(model.generate("one", options, on_text, plait::Context()), ", two");
  EXPECT_EQ(model.generate({1, 0}, options, on_token, plait::Context()).size(), 2);
  EXPECT_EQ(model.generate({"one", "one"}, options, on_token, plait::Context())[1], ",");
  const Completion done = model.complete({{0}}, options, on_token, plait::Context())[0];
  const ScoredToken best = done.alternatives[0][0];
  EXPECT_TRUE(done.text == ", two" && best.id == done.ids[0] &&
              best.log_probability == done.log_probabilities[0]);
  EXPECT_TRUE(done.prompt_tokens == 1 && done.cached_tokens == 0 &&
              done.prompt_seconds + done.decode_seconds > 0);
  std::ostringstream reasons;
  reasons << done.stop_reason << to_string(StopReason::EndToken) << StopReason::StopString
          << StopReason::MaxNewTokens << StopReason::ContextFull << StopReason::Cancelled;
  EXPECT_EQ(reasons.str(), "max_new_tokensend_tokenstop_stringmax_new_tokenscontext_fullcancelled");

  Sequence sequence(model, plait::Context());
  sequence.reserve(8);
  const plait::Tensor logits = sequence.feed({0, 1});
  Sampler sampler(options, sequence.ids());
  EXPECT_EQ(sampler.probabilities(logits, plait::Context())[2].item<float>(), 1);
  sequence.feed({sampler.sample(logits, plait::Context())}, logits);
  Sequence fork = sequence.fork();
  fork.rewind(1);
  Sequence* const batch[] = {&fork};
  const TokenIds ids[] = {sequence.ids()};
  Sequence::feed(batch, ids, logits.unsqueeze(0));
  sequence.reset();
  EXPECT_EQ(fork.size() + sequence.size(), 4);
  EXPECT_EQ(sequence.complete({0}, options, on_token).text,
            sequence.model().generate("one", options));

  Chat chat(model, {.system = "e", .tools = nullptr, .variables = {}}, plait::Context());
  EXPECT_EQ(chat.send("e", options, on_text), ", two");
  chat.add({"tool", "e"});
  EXPECT_EQ(chat.reply(options, on_text), ", two");
  EXPECT_EQ(chat.last_completion().ids.size() + chat.messages().size(), 7);
  chat.reset();
}

}  // namespace
