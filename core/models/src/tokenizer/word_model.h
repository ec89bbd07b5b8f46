#pragma once

// The step that turns one word into ids. Each kind has a file, and refers to its vocabulary.

#include <functional>

#include "tokenizer/vocabulary.h"

namespace plait::models {

struct WordOutput {
  bool allows(TokenId id) const { return barred == nullptr || !(*barred)[id]; }

  std::vector<TokenId>& ids;
  /// If set, marks the tokens that the text is not to spell.
  const std::vector<bool>* barred = nullptr;
};

class WordModel {
 public:
  virtual ~WordModel() = default;
  /// `word` is not empty.
  virtual void encode(std::string_view word, const WordOutput& out) const = 0;
};

struct BpeMerge {
  TokenId left = kNoToken;
  TokenId right = kNoToken;
  TokenId merged = kNoToken;
  /// The lowest goes first, and of equals the leftmost.
  std::uint32_t rank = 0;
};

struct BpeOptions {
  /// With none, an unknown character is dropped.
  TokenId unknown = kNoToken;
  bool fuse_unknown = false;
  bool byte_fallback = false;
  /// A word that is a token is that token, whatever the merges would make of it.
  bool ignore_merges = false;
  /// On every token but a word's first, and on its last.
  std::string prefix = {};
  std::string suffix = {};
};

/// Throws unless the two tokens, and what they make, are in the vocabulary.
BpeMerge bpe_merge(const Vocabulary& vocabulary, std::string_view left, std::string_view right,
                   std::size_t rank, std::string_view prefix = {});
/// The same for the two with a space between them.
BpeMerge bpe_merge(const Vocabulary& vocabulary, std::string_view both, std::size_t rank,
                   std::string_view prefix = {});

std::unique_ptr<WordModel> bpe(const Vocabulary& vocabulary, const std::vector<BpeMerge>& merges,
                               BpeOptions options);
std::unique_ptr<WordModel> word_piece(const Vocabulary& vocabulary, TokenId unknown,
                                      std::string_view prefix, std::int32_t max_chars);
/// `scores` has one for each id. With no `unknown`, an unknown character is an error.
std::unique_ptr<WordModel> unigram(const Vocabulary& vocabulary, std::vector<double> scores,
                                   TokenId unknown, bool byte_fallback);

}  // namespace plait::models
