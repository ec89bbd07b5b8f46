// The API of tokenizers, used as a program uses it. Programs depend on every line, so later changes
// may only add to this file.

#include <gtest/gtest.h>
#include <plait/models/tokenizer.h>

#include "tests/core/io/raw_files.h"
#include "tests/core/models/tokenizer_files.h"

namespace {

using namespace plait;  // from outside the namespace, as users do
using Ids = std::vector<std::int32_t>;

class TokenizerApi : public testing::Test, protected test::ScratchFiles {
 protected:
  const models::Tokenizer tokenizer =
      models::Tokenizer::load(write("tokenizer.json", test::tokenizer_files::byte_fallback()));
};

TEST_F(TokenizerApi, Encoding) {
  const std::vector<models::TokenId> ids = tokenizer.encode("a a");
  EXPECT_EQ(ids, (Ids{1, 7, 7}));
  const models::EncodeOptions options = {
      .add_special_tokens = false, .split_special_tokens = true, .max_length = 2};
  EXPECT_EQ(tokenizer.encode("a<s>", options), (Ids{7, 0}));
  const models::EncodedPair pair = tokenizer.encode_pair("a", "b");
  EXPECT_EQ(pair.ids, (Ids{7, 4, 6}));
  EXPECT_EQ(pair.type_ids, (Ids{0, 1, 1}));
  EXPECT_EQ(tokenizer.encode_pair("a", "b", options).ids, (Ids{7, 4}));
}

TEST_F(TokenizerApi, EncodingAChat) {
  const models::RenderedChat chat = {.text = "a<s><s>", .data_ranges = {{4, 7}}};
  EXPECT_EQ(tokenizer.encode(chat), (Ids{7, 1, 0, 0, 0}));
}

TEST_F(TokenizerApi, Decoding) {
  const models::DecodeOptions options = {.skip_special_tokens = true};
  EXPECT_EQ(tokenizer.decode(Ids{1, 7}), "<s> a");
  EXPECT_EQ(tokenizer.decode(std::array{1, 7}, options), "a");
  models::DecodeStream first(tokenizer, options);
  const std::string_view piece = first.step(2);
  EXPECT_EQ(piece, "");
  models::DecodeStream second = std::move(first);
  EXPECT_EQ(second.finish(), "A");
  first = models::DecodeStream(tokenizer);
  EXPECT_EQ(first.step(1), "<s>");
}

TEST_F(TokenizerApi, LookUps) {
  EXPECT_EQ(tokenizer.vocab_size(), 10);
  EXPECT_EQ(tokenizer.token_to_id("▁a"), 7);
  EXPECT_EQ(tokenizer.token_to_id("none"), std::nullopt);
  EXPECT_EQ(tokenizer.id_to_token(2), "<0x41>");
  EXPECT_EQ(tokenizer.id_to_token(10), std::nullopt);
  EXPECT_TRUE(tokenizer.is_special(1));
  EXPECT_EQ(tokenizer.special_tokens().at("unk_token"), "<unk>");
  EXPECT_EQ(tokenizer.special_token_id("unk_token"), 0);
  EXPECT_EQ(tokenizer.special_token_id("eos_token"), std::nullopt);
  EXPECT_EQ(tokenizer.chat_templates(), (std::map<std::string, std::string>{}));
}

}  // namespace
