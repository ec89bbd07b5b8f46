// The commands that run a language model.

#include <cmath>

#include "tests/core/models/scripted_model.h"
#include "tests/tools/cli/command.h"

namespace plait::test {
namespace {

class ModelCommand : public Command {
 protected:
  ModelCommand() { save_scripted_model(path("m")); }

  Outcome run_on(const std::string& input, const Arguments& arguments) {
    std::ofstream(path("input")) << input;
    return finish(start(arguments, {.input = "input"}));
  }
};

TEST_F(ModelCommand, GenerateAnswersInTheTemplateAndReportsItsSpeed) {
  const Outcome outcome = run({"generate", "m", "thr"});
  EXPECT_EQ(outcome.out, ", two, thré\n");
  EXPECT_TRUE(mentions(outcome.err, " tokens/s decoding, "));
  EXPECT_EQ(run({"generate", "m", "thr", "--raw"}).out, "é\n");
  EXPECT_EQ(run({"generate", "m", "thr", "--raw", "--echo"}).out, "thré\n");
  EXPECT_EQ(run({"generate", "m", "--stop", "wo", "--stop", "x", "thr"}).out, ", t\n");
  EXPECT_TRUE(mentions(run({"generate", "m", "thr", "--max-new-tokens", "2", "--json"}).out,
                       R"({"text": ", two", "ids": [1, 2], "log_probabilities": [-0.29)"));
}

TEST_F(ModelCommand, APromptFromAPipeOrAFileIsAsItIsTyped) {
  EXPECT_EQ(run_on("thr\n", {"generate", "m", "--raw"}).out, "é\n");
  EXPECT_EQ(
      run_on("\xEF\xBB\xBFthr\r\n", {"generate", "m", "--raw", "--echo", "--file", "input"}).out,
      "thré\n");
  EXPECT_TRUE(mentions(run_on("\xFF\xFEt", {"generate", "m", "-"}).err, "is UTF-16"));
  EXPECT_TRUE(mentions(run_on("caf\xE9!", {"generate", "m"}).err, "standard input is not UTF-8"));
  EXPECT_TRUE(mentions(run_on("\uFFFD\né\n\xC3", {"perplexity", "m", "input"}).err,
                       "\"input\" is not UTF-8, in line 3"));
}

TEST_F(ModelCommand, AModelsTextCannotDriveTheTerminal) {
  EXPECT_EQ(run({"generate", "m", "<u>", "--raw", "--max-new-tokens", "2"}).out, "e\n");
}

TEST_F(ModelCommand, MistakesGetOneLine) {
  EXPECT_TRUE(mentions(error_of({"generate", "./nöne", "a"}), "there is no folder ./nöne; name a"));
  EXPECT_TRUE(mentions(error_of({"generate", "none.gguf", "a"}), "there is no folder none.gguf"));
  EXPECT_TRUE(mentions(error_of({"generate", "m", ""}), "the text is empty"));
  EXPECT_TRUE(mentions(error_of({"generate", "m", std::string(41, 'e')}),
                       "past the model's context of 40"));
  EXPECT_TRUE(
      mentions(error_of({"generate", "m", "e", "--max-new-tokens", "38"}), "has room for 37"));
  EXPECT_TRUE(mentions(error_of({"generate", "m", "e", "--top-p", "2"}), "top_p is 2"));
  EXPECT_TRUE(
      mentions(error_of({"generate", "m", "e", "--temperature", "hot"}, 2), "--temperature"));
  EXPECT_TRUE(mentions(error_of({"generate", "m", "--file", "none"}), "cannot read \"none\""));
  EXPECT_TRUE(mentions(error_of({"embed", "m"}), "model_type is \"llama\""));
  EXPECT_TRUE(mentions(error_of({"bench", "--model", "m"}), "context of 40"));
  EXPECT_TRUE(mentions(error_of({"bench", "--new-tokens", "3"}, 2), "requires --model"));
}

TEST_F(ModelCommand, ANameThatIsNoPathIsFetchedByHf) {
  std::ofstream(path("hf")) << "#!/bin/sh\necho \"$*\" >&2\necho \"$PWD/${2#*/}\"\n";
  std::filesystem::permissions(path("hf"), std::filesystem::perms::owner_all);
  const auto fetch = [&](const char* name) {
    return finish(start({"generate", name, "thr"}, {.programs = "."}));
  };
  const Outcome outcome = fetch("owner/m");
  EXPECT_EQ(outcome.out, ", two, thré\n");
  EXPECT_TRUE(mentions(outcome.err, "download owner/m *.json *.jinja *vocab.txt model*"));
  EXPECT_TRUE(mentions(fetch("owner/m-GGUF").err, "name one, as owner/m-GGUF/FILE.gguf"));
}

TEST_F(ModelCommand, AWrongOptionIsFoundBeforeTheWork) {
  EXPECT_TRUE(mentions(error_of({"chat", "./none", "--temperature", "-1"}), "temperature is -1"));
  EXPECT_TRUE(mentions(error_of({"embed", "./none", "--output", "a/b.npy"}), "is in no folder"));
  std::filesystem::remove(path("m/tokenizer_config.json"));
  EXPECT_TRUE(mentions(error_of({"generate", "m", "e", "--system", "e"}), "takes no --system"));
}

TEST_F(ModelCommand, ALimitThatWasNotAskedForIsNamedWhenItCutsTheText) {
  std::ofstream(path("m/generation_config.json")) << R"({"max_new_tokens": 2})";
  EXPECT_TRUE(mentions(run({"generate", "m", "e"}).err, "stopped after 2 tokens; --max-new"));
  EXPECT_FALSE(mentions(run({"generate", "m", "e", "--max-new-tokens", "2"}).err, "stopped"));
}

TEST_F(ModelCommand, ChatRepliesToEachLine) {
  const Outcome outcome = run_on("e\r\n\n/reset\nthr", {"chat", "m", "--max-new-tokens", "2"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out, ", two\n, two\n");
}

TEST_F(ModelCommand, PerplexityScoresEachTokenButTheFirstOfAWindow) {
  const double others = 11 * std::exp(-std::sqrt(12));
  const auto perplexity = [&](const Arguments& arguments) {
    return std::stod(run_on("one, two two", arguments).out);
  };
  const double surprise = std::exp(std::sqrt(12) / 3);  // for one wrong guess in three
  EXPECT_NEAR(perplexity({"perplexity", "m", "input"}), (1 + others) * surprise, 1e-3);
  EXPECT_NEAR(perplexity({"perplexity", "m", "-", "--window", "3"}), 1 + others, 1e-3);
  EXPECT_TRUE(mentions(run_on("one", {"perplexity", "m", "input"}).err, "leaves none to score"));
}

TEST_F(ModelCommand, BenchPrintsJson) {
  const std::string out =
      output_of({"bench", "--model", "m", "--prompt-tokens", "8", "--new-tokens", "20", "--json"});
  for (const std::string key :
       {"\"prompt_tokens_per_second\": ", "\"decode_tokens_per_second\": "}) {
    ASSERT_TRUE(mentions(out, key));
    EXPECT_GT(std::stod(out.substr(out.find(key) + key.size())), 0);
  }
}

TEST_F(ModelCommand, AnInterruptEndsTheLineAndThenTheProcess) {
  save_scripted_model(path("m"), 1 << 30);
  std::filesystem::remove(path("m/tokenizer_config.json"));  // so that nothing ends the text
  const pid_t child = start({"generate", "m", "one", "--max-new-tokens", "1000000000"});
  while (!has_printed()) std::this_thread::yield();
  kill(child, SIGINT);
  const Outcome outcome = finish(child);
  EXPECT_EQ(outcome.status, -SIGINT);
  EXPECT_TRUE(outcome.out.ends_with('\n'));
  EXPECT_TRUE(mentions(outcome.err, "generate: interrupted by SIGINT\n"));
}

}  // namespace
}  // namespace plait::test
