#pragma once

// Tokens that are found in the text as they are, before it is split into words.

#include <bitset>

#include "tokenizer/pre_tokenizers.h"
#include "tokenizer/trie.h"
#include "tokenizer/vocabulary.h"

namespace plait::models {

struct AddedToken {
  TokenId id = kNoToken;
  bool is_special = false;
  /// It is looked for after the normalizers have run, on it as on the text.
  bool is_normalized = false;
  /// It is not found within a word.
  bool is_single_word = false;
  /// It takes the white space on that side with it.
  bool strips_left = false;
  bool strips_right = false;
};

/// The parts of a text in which special tokens are plain text, in order.
using PlainRanges = std::span<const TextRange>;

/// Those of `ranges` that overlap `part`.
PlainRanges overlapping(PlainRanges ranges, TextRange part);

class AddedTokenFinder {
 public:
  void add(std::string_view text, const AddedToken& token);
  bool has_special() const { return has_special_; }

  /// Appends the tokens in `piece` to `ids`, and passes on the text between them, in order.
  void split(Piece piece, PlainRanges plain, std::vector<TokenId>& ids,
             const TakePiece& next) const;

 private:
  std::vector<AddedToken> tokens_;
  Trie trie_;
  std::bitset<256> first_bytes_;
  bool has_special_ = false;
};

}  // namespace plait::models
