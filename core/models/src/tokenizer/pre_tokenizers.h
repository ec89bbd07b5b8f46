#pragma once

// The steps that cut text into the words that a model sees, and respell them.

#include <vector>

#include "tokenizer/normalizers.h"

namespace plait::models {

/// Never empty.
struct Piece {
  std::string_view text;
  /// Whether it begins the caller's text.
  bool is_first = false;
};

using TakePiece = std::function<void(Piece piece)>;
using PreTokenizer = std::function<void(Piece piece, const TakePiece& next)>;
using PreTokenizers = std::vector<PreTokenizer>;

namespace pre_tokenizers {

/// What becomes of a match.
enum class Behavior { Removed, Isolated, MergedWithPrevious, MergedWithNext, Contiguous };
/// Which pieces get a space in front, unless they have one.
enum class Prepend { Always, First, Never };

PreTokenizer split(Pattern pattern, Behavior behavior, bool invert = false);
PreTokenizer split_at_spaces();

void add_bert(PreTokenizers& steps);
void add_byte_level(PreTokenizers& steps, bool add_prefix_space, bool split_as_gpt2);
void add_metaspace(PreTokenizers& steps, std::string_view space, Prepend prepend, bool splits);

}  // namespace pre_tokenizers
}  // namespace plait::models
