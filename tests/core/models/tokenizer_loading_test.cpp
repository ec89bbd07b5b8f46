#include <gtest/gtest.h>
#include <plait/io/gguf.h>
#include <plait/models/tokenizer.h>

#include "tests/core/io/raw_files.h"
#include "tests/core/models/tokenizer_files.h"
#include "tests/support/expect_error.h"

namespace plait::models {
namespace {

using namespace test::tokenizer_files;
using Ids = std::vector<TokenId>;
using Texts = std::map<std::string, std::string>;

class TokenizerLoading : public testing::Test, protected test::ScratchFiles {
 protected:
  Tokenizer load() { return Tokenizer::load(path("")); }
  Tokenizer load(const std::string& json) { return Tokenizer::load(write("tokenizer.json", json)); }
  Tokenizer with_steps(const std::string& steps) {
    return load(file(steps + ",", vocab({"a"}) + R"(,"merges":[])"));
  }
  Tokenizer with_pattern(const std::string& pattern) {
    return with_steps(
        R"("pre_tokenizer":{"type":"Split","behavior":"Isolated","pattern":{"Regex":")" + pattern +
        "\"}}");
  }

  /// A SentencePiece model, but for `changes`.
  Tokenizer load_gguf(io::GgufMetadata changes) {
    changes.insert({{"tokenizer.ggml.model", "llama"},
                    {"tokenizer.ggml.tokens",
                     std::vector<std::string>{"<unk>", "<s>", "▁", "a", "b", "▁a", "ab"}},
                    {"tokenizer.ggml.token_type", std::vector{2, 3, 1, 1, 1, 1, 1}},
                    {"tokenizer.ggml.scores", std::vector<float>{0, 0, -5, -5, -5, -2, -1}},
                    {"tokenizer.ggml.bos_token_id", 1U}});
    io::save_gguf({}, path("m.gguf"), changes);
    return Tokenizer::load(path("m.gguf"));
  }
};

TEST_F(TokenizerLoading, SettingsGiveRolesTokensAndTemplates) {
  write("tokenizer.json", "\xEF\xBB\xBF" + byte_level());
  write("tokenizer_config.json", R"({"model_max_length": Infinity, "add_bos_token": false,
      "eos_token": {"content": "<m>"}, "pad_token": null, "added_tokens_decoder":
      {"9": {"content": "<9>"}, "10": {"content": "<10>"}, "8": {"content": "<8>", "special": true}},
      "chat_template": [{"name": "default", "template": "Infinity"}, {"name": "rag", "template": "R"}]})");
  write("special_tokens_map.json", R"({"bos_token": "<8>", "eos_token": "a"})");
  const Tokenizer tokenizer = load();
  EXPECT_EQ(tokenizer.special_tokens(), (Texts{{"bos_token", "<8>"}, {"eos_token", "<m>"}}));
  EXPECT_EQ(tokenizer.encode("<8><9><10>"), (Ids{8, 9, 10}));
  EXPECT_EQ(tokenizer.decode(Ids{0, 7, 8, 9}, {.skip_special_tokens = true}), "a<9>");
  EXPECT_EQ(tokenizer.chat_templates(), (Texts{{"default", "Infinity"}, {"rag", "R"}}));

  write("chat_template.jinja", "\uFEFFD");
  write("additional_chat_templates/tool_use.jinja", "T");
  EXPECT_EQ(load().chat_templates(), (Texts{{"default", "D"}, {"tool_use", "T"}}));
}

TEST_F(TokenizerLoading, TheModelsConfigGivesRolesThatNothingElseDoes) {
  write("config.json", R"({"eos_token_id": 7, "pad_token_id": -1, "bos_token_id": null})");
  EXPECT_EQ(load(byte_level()).special_tokens(), (Texts{{"eos_token", "<m>"}}));
}

TEST_F(TokenizerLoading, AFileThatCannotBeReadIsNamed) {
  EXPECT_ERROR(Io, "has no tokenizer.json", load());
  EXPECT_ERROR(InvalidArgument, "name its folder", Tokenizer::load(path("tokenizer.model")));
  EXPECT_ERROR(Io, "é.json\": No such file", Tokenizer::load(path("é.json")));
  std::filesystem::create_symlink("../blobs/1", path("tokenizer_config.json"));
  EXPECT_ERROR(Io, "tokenizer_config.json\": it is a link to a missing file", load(byte_level()));
}

TEST_F(TokenizerLoading, DamageIsNamed) {
  const std::pair<std::string, const char*> cases[] = {
      {"", "tokenizer.json\": it is empty"},
      {"{\"a\":1,\n}", "invalid JSON at byte 9"},
      {"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"},
      {"[]", "expected an object, not a list"},
      {"{}", "\"model\" is missing"},
      {file("", R"("vocab":{"a":-1},"merges":[])"), "in \"a\", not -1"},
      {file("", R"("vocab":{"a":0,"b":0},"merges":[])"), "both have the id 0"},
      {file("", R"("vocab":{"a":0},"merges":["a a"])"), "merge 0 needs \"aa\""},
      {file("", R"("vocab":{"a":0},"merges":[["a"]])"), "a list in \"merges\" is too short"},
      {file("", R"("vocab":{"a":0},"merges":[],"unk_token":"\n")"), "\"\\x0a\" is not in the"},
      {file("", R"("vocab":[["a",0]],"unk_id":1)"), "unk_id 1"}};
  for (const auto& one : cases) EXPECT_ERROR(Parse, one.second, load(one.first));
  EXPECT_ERROR(Parse, "cannot read the pattern \"(a\"", with_pattern("(a"));
  EXPECT_ERROR(
      Parse, "character map is damaged",
      with_steps(R"("normalizer":{"type":"Precompiled","precompiled_charsmap":"/AAAAA=="})"));
}

TEST_F(TokenizerLoading, WhatWouldChangeTheResultIsRefusedByName) {
  for (const std::string step : {"normalizer", "pre_tokenizer", "post_processor", "decoder"}) {
    EXPECT_ERROR(Unsupported, "\"Novel\"", with_steps('"' + step + R"(":{"type":"Novel"})"));
  }
  EXPECT_ERROR(Unsupported, "WordLevel", load(file("", vocab({"a"}))));
  EXPECT_ERROR(Unsupported, "dropout", load(file("", R"("type":"BPE","dropout":0.1)")));
  EXPECT_ERROR(Unsupported, "\"&&\" in the pattern", with_pattern("[a-z&&b]"));
}

TEST_F(TokenizerLoading, HostileFilesMeetLimits) {
  EXPECT_ERROR(Unsupported, "nested more than 64", load(std::string(100'000, '[')));
  EXPECT_ERROR(Unsupported, "an id of", load(file("", R"("vocab":{"a":2000000000},"merges":[])")));
  EXPECT_ERROR(Unsupported, "gave up", with_pattern("(a+)+[bc]").encode(std::string(60, 'a')));
  std::string doublings = R"({"type":"ByteLevel"})";
  for (int i = 0; i < 5; ++i) doublings += ',' + doublings;
  const auto sequence = [&](const std::string& step, const std::string& list) {
    return with_steps('"' + step + R"(":{"type":"Sequence",")" + list + "\":[" + doublings + "]}");
  };
  EXPECT_ERROR(Unsupported, "bytes out of 2", sequence("normalizer", "normalizers").encode("é"));
  EXPECT_ERROR(Unsupported, "bytes out of 2",
               sequence("pre_tokenizer", "pretokenizers").encode("é"));
}

TEST_F(TokenizerLoading, AGgufsScoresOrderItsMerges) {
  const Tokenizer tokenizer =
      load_gguf({{"tokenizer.chat_template", "D"}, {"tokenizer.chat_template.rag", "R"}});
  EXPECT_EQ(tokenizer.encode("ab a??"), (Ids{1, 2, 6, 5, 0}));
  EXPECT_EQ(tokenizer.decode(Ids{1, 2, 6, 5}, {.skip_special_tokens = true}), "ab a");
  EXPECT_EQ(tokenizer.special_token_id("bos_token"), 1);
  EXPECT_EQ(tokenizer.chat_templates(), (Texts{{"default", "D"}, {"rag", "R"}}));
  EXPECT_EQ(load_gguf({{"tokenizer.ggml.add_bos_token", false},
                       {"tokenizer.ggml.add_space_prefix", false}})
                .encode("a"),
            Ids{3});
}

TEST_F(TokenizerLoading, AGgufIsKnownByItsContents) {
  load_gguf({});
  std::filesystem::rename(path("m.gguf"), path("sha256-1"));
  EXPECT_EQ(Tokenizer::load(path("sha256-1")).encode("a"), (Ids{1, 5}));
}

TEST_F(TokenizerLoading, AGgufsFaultsAreNamed) {
  EXPECT_ERROR(Unsupported, "m.gguf\": the tokenizer model \"rwkv\"",
               load_gguf({{"tokenizer.ggml.model", "rwkv"}}));
  EXPECT_ERROR(Unsupported, "pre-tokenizer \"novel\"",
               load_gguf({{"tokenizer.ggml.model", "gpt2"}, {"tokenizer.ggml.pre", "novel"}}));
  EXPECT_ERROR(Parse, "scores does not have a value for each",
               load_gguf({{"tokenizer.ggml.scores", 1.0F}}));
  EXPECT_ERROR(Parse, "bos_token_id names no token",
               load_gguf({{"tokenizer.ggml.bos_token_id", 7U}}));
  EXPECT_ERROR(Parse, "add_bos_token has the wrong type",
               load_gguf({{"tokenizer.ggml.add_bos_token", "yes"}}));
}

}  // namespace
}  // namespace plait::models
