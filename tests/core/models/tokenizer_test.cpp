#include <gtest/gtest.h>
#include <plait/models/tokenizer.h>

#include <algorithm>
#include <random>
#include <thread>

#include "tests/core/io/raw_files.h"
#include "tests/core/models/tokenizer_files.h"
#include "tests/support/expect_error.h"

namespace plait::models {
namespace {

using namespace test::tokenizer_files;
using Ids = std::vector<TokenId>;

constexpr EncodeOptions kBare = {.add_special_tokens = false};

class Tokenizing : public testing::Test, protected test::ScratchFiles {
 protected:
  Tokenizer load(const std::string& json) { return Tokenizer::load(write("tokenizer.json", json)); }
};

std::string spelled(const Tokenizer& tokenizer, std::string_view text) {
  std::string tokens;
  for (const TokenId id : tokenizer.encode(text, kBare)) {
    tokens.append(tokens.empty() ? "" : " ").append(tokenizer.id_to_token(id).value());
  }
  return tokens;
}

std::string repeated(const std::string& text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

TEST_F(Tokenizing, ABadByteSpoilsItsRunOfByteTokensInAStreamToo) {
  const Tokenizer tokenizer = load(byte_fallback());
  EXPECT_EQ(tokenizer.decode(Ids{2, 3, 6}), "��b");
  DecodeStream stream(tokenizer);
  EXPECT_EQ(stream.step(2), "");
  EXPECT_EQ(stream.step(3), "");
  EXPECT_EQ(stream.step(6), "��b");
  EXPECT_EQ(spelled(tokenizer, "aéz"), "▁a <0xC3> <0xA9> <unk>");
}

TEST_F(Tokenizing, AStreamHoldsHalfACharacterUntilItEnds) {
  DecodeStream stream(load(byte_level()));
  EXPECT_EQ(stream.step(5), "");
  EXPECT_EQ(stream.step(6), "é");
  EXPECT_EQ(stream.step(5), "");
  EXPECT_EQ(stream.finish(), "�");
  EXPECT_EQ(stream.step(6), "�");
}

TEST_F(Tokenizing, AStreamDropsOnlyTheFirstSpaceOfEachText) {
  DecodeStream stream(load(byte_fallback()), {.skip_special_tokens = true});
  EXPECT_EQ(stream.step(1), "");
  EXPECT_EQ(stream.step(7), "a");
  EXPECT_EQ(stream.step(7), " a");
  EXPECT_EQ(stream.finish(), "");
  EXPECT_EQ(stream.step(7), "a");
}

TEST_F(Tokenizing, OnlyTheCallerPadsOrTruncates) {
  const Tokenizer tokenizer = load(word_piece());
  EXPECT_EQ(tokenizer.encode("hi"), (Ids{1, 3, 2}));
  EXPECT_EQ(tokenizer.encode(repeated("hi ", 300)).size(), 302U);
  const Ids cut = tokenizer.encode(repeated("hi ", 300), {.max_length = 256});
  EXPECT_EQ(cut.size(), 256U);
  EXPECT_EQ(cut.back(), 2);
  EXPECT_ERROR(InvalidArgument, "at least 2", tokenizer.encode("hi", {.max_length = 1}));
}

TEST_F(Tokenizing, APairLosesIdsFromItsLongerText) {
  const EncodedPair pair = load(word_piece()).encode_pair("hi hi hi hi", "cat", {.max_length = 6});
  EXPECT_EQ(pair.ids, (Ids{1, 3, 3, 2, 4, 2}));
  EXPECT_EQ(pair.type_ids, (Ids{0, 0, 0, 0, 1, 1}));
}

TEST_F(Tokenizing, BertStripsOnlyTheAccentsThatDecompose) {
  EXPECT_EQ(spelled(load(word_piece()), "Čapek Ærø 가"), "cape ##k æ ##r ##ø ᄀ ##ᅡ");
  EXPECT_EQ(spelled(load(word_piece("false")), "Č"), "č");
}

TEST_F(Tokenizing, OneUnknownPieceMakesItsWordUnknown) {
  const Tokenizer tokenizer = load(word_piece());
  EXPECT_EQ(spelled(tokenizer, "cat☃dog cat catdog"), "[UNK] cat cat ##dog");
  EXPECT_EQ(tokenizer.encode("hi" + repeated("k", 98), kBare).size(), 99U);
  EXPECT_EQ(spelled(tokenizer, "hi" + repeated("k", 99)), "[UNK]");
}

TEST_F(Tokenizing, UnigramTakesTheLikeliestCutAndOneUnknownForARun) {
  const Tokenizer tokenizer = load(unigram());
  EXPECT_EQ(spelled(tokenizer, "ab  aa"), "▁ a b ▁ aa");
  EXPECT_EQ(spelled(tokenizer, "a☃☃b"), "▁ a <unk> b");
  EXPECT_EQ(spelled(tokenizer, "ﬁ２\1"), "▁ fi 2 b");
}

TEST_F(Tokenizing, MetaspacePrependsAsItsSchemeSays) {
  EXPECT_EQ(spelled(load(byte_fallback("first")), "a<s>a"), "▁a <s> a");
  EXPECT_EQ(spelled(load(byte_fallback("always")), "a<s>a"), "▁a <s> ▁a");
}

TEST_F(Tokenizing, OnlyTheTemplateOfAChatWritesSpecialTokens) {
  for (const std::string flags : {R"("special":true)", R"("special":true,"normalized":true)"}) {
    const Tokenizer tokenizer = load(byte_level(flags));
    EXPECT_EQ(tokenizer.encode(RenderedChat{"<m>a<m>a<m>", {{3, 8}}}), (Ids{7, 0, 0, 7}));
    EXPECT_EQ(tokenizer.encode(RenderedChat{"a<m>b<m>", {{0, 2}}}), (Ids{0, 1, 7}));
    EXPECT_EQ(tokenizer.encode(RenderedChat{"<m>aa b", {{4, 6}}}), tokenizer.encode("<m>aa b"));
  }
  EXPECT_EQ(load(unigram()).encode(RenderedChat{"＜/s＞</s>", {{0, 8}}}), (Ids{2, 0, 1}));
  EXPECT_ERROR(InvalidArgument, "whole characters",
               load(unigram()).encode(RenderedChat{"é", {{0, 1}}}));
}

TEST_F(Tokenizing, AChatsDataIsFollowedThroughTheNormalizers) {
  const Tokenizer tokenizer = load(file(
      R"("added_tokens":[{"content":"M","special":true,"normalized":true}],
         "normalizer":{"type":"Sequence","normalizers":[{"type":"NFKC"},{"type":"Strip"}]},)",
      vocab({"a", " "}) + R"(,"merges":[])"));
  const std::string data = "  ａａａ Ｍ";
  const std::size_t size = data.size();
  const RenderedChat chat = {data + "M" + data + "M", {{0, size}, {size + 1, 2 * size + 1}}};
  EXPECT_EQ(tokenizer.encode(chat), (Ids{0, 0, 0, 1, 2, 1, 1, 0, 0, 0, 1, 2}));
}

TEST_F(Tokenizing, AnAddedTokenTakesTheSpacesThatItStrips) {
  EXPECT_EQ(spelled(load(byte_level(R"("lstrip":true,"rstrip":true)")), "a <m> b"), "a <m> b");
  EXPECT_EQ(spelled(load(byte_level()), "a <m> b"), "a Ġ <m> Ġb");
  EXPECT_EQ(spelled(load(byte_level(R"("single_word":true)")), "a<m>"), "a");
}

TEST_F(Tokenizing, ARenderedChatHasOneBos) {
  const Tokenizer tokenizer = load(byte_fallback());
  EXPECT_EQ(tokenizer.encode("<s>b", kBare), (Ids{1, 6}));
  EXPECT_EQ(tokenizer.encode("<s>b"), (Ids{1, 1, 6}));
}

TEST_F(Tokenizing, PlainTextCannotSpellASpecialTokenOfTheVocabulary) {
  const Tokenizer tokenizer = load(unigram());
  EXPECT_EQ(tokenizer.encode("a</s>"), (Ids{2, 3, 1}));
  EXPECT_EQ(tokenizer.encode("a</s>", {.split_special_tokens = true}), (Ids{2, 3, 0}));
}

TEST_F(Tokenizing, TextThatIsNotUtf8IsRefusedWithItsPlace) {
  const Tokenizer tokenizer = load(byte_level());
  for (const std::string bad : {"\xFF", "\xC3", "\xC0\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80"}) {
    EXPECT_ERROR(InvalidArgument, "not UTF-8 at byte 2", tokenizer.encode("é" + bad));
  }
}

TEST_F(Tokenizing, AnIdWithNoTokenGivesNoText) {
  const Tokenizer tokenizer = load(byte_level());
  EXPECT_EQ(tokenizer.decode(Ids{0, 8, INT32_MAX, 3}), "a b");
  EXPECT_ERROR(OutOfRange, "-100 is negative", tokenizer.decode(Ids{-100}));
}

// Ranks are shuffled, so that a merge often makes a pair of lower rank than its own.
TEST_F(Tokenizing, BpeMergesAsANaiveSearchDoesInShortAndLongWords) {
  std::mt19937 random(1);
  std::vector<std::string> tokens = {"a", "b"};
  std::vector<std::pair<TokenId, TokenId>> merges;
  std::map<std::string, TokenId> id_of = {{"a", 0}, {"b", 1}};
  while (tokens.size() < 14) {
    const auto left = static_cast<TokenId>(random() % tokens.size());
    const auto right = static_cast<TokenId>(random() % std::min<std::size_t>(tokens.size(), 4));
    if (!id_of.emplace(tokens[left] + tokens[right], tokens.size()).second) continue;
    tokens.push_back(tokens[left] + tokens[right]);
    merges.emplace_back(left, right);
  }
  std::ranges::shuffle(merges, random);
  std::string list;
  for (const auto& [left, right] : merges) list += ",\"" + tokens[left] + ' ' + tokens[right] + '"';
  const Tokenizer tokenizer =
      load(file("", vocab(tokens) + ",\"merges\":[" + list.substr(1) + "]"));

  for (const int length : {2, 3, 5, 9, 40, 300, 4200}) {
    std::string word;
    std::string expected;  // an id in each character, for the sake of a quick `find`
    for (int i = 0; i < length; ++i) {
      expected += static_cast<char>(random() % 2);
      word += tokens[expected.back()];
    }
    for (std::size_t rank = 0; rank < merges.size();) {
      const auto [left, right] = merges[rank++];
      const std::size_t at = expected.find({static_cast<char>(left), static_cast<char>(right)});
      if (at == std::string::npos) continue;
      expected.replace(at, 2, 1, static_cast<char>(id_of[tokens[left] + tokens[right]]));
      rank = 0;
    }
    EXPECT_EQ(tokenizer.encode(word), Ids(expected.begin(), expected.end())) << length;
  }
}

// Anything quadratic would take minutes.
TEST_F(Tokenizing, LongRunsNeedNeitherStackNorQuadraticTime) {
  constexpr int kCount = 200'000;
  EXPECT_EQ(load(byte_level()).encode(std::string(kCount, 'a')), Ids(kCount / 2, 4));
  EXPECT_EQ(load(byte_level()).encode(std::string(kCount, ' ')), Ids(kCount, 2));
  EXPECT_EQ(load(unigram()).encode(std::string(kCount, 'a')).size(), kCount / 2 + 1U);
  EXPECT_EQ(spelled(load(word_piece()), "hi" + repeated("\u0301\u0323", kCount)), "hi");
}

TEST_F(Tokenizing, ThreadsShareOne) {
  const Tokenizer tokenizer = load(byte_level());
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      for (int round = 0; round < 200; ++round) {
        EXPECT_EQ(tokenizer.decode(tokenizer.encode("aa b<m>é")), "aa b<m>é");
      }
    });
  }
}

}  // namespace
}  // namespace plait::models
