#include "tokenizer/pre_tokenizers.h"

#include "tokenizer/byte_alphabet.h"
#include "tokenizer/characters.h"

namespace plait::models::pre_tokenizers {
namespace {

/// Whether a part goes into one piece with the part before it.
bool joins(Behavior behavior, bool was_match, bool is_match) {
  switch (behavior) {
    case Behavior::Removed:
    case Behavior::Isolated:
      break;
    case Behavior::MergedWithPrevious:
      return is_match && !was_match;
    case Behavior::MergedWithNext:
      return was_match && !is_match;
    case Behavior::Contiguous:
      return was_match == is_match;
  }
  return false;
}

PreTokenizer respell(Normalizer rewrite) {
  return [rewrite = std::move(rewrite)](Piece piece, const TakePiece& next) {
    next({rewrite(piece.text), piece.is_first});
  };
}

PreTokenizer ensure_prefix(std::string_view prefix, bool only_first) {
  return [prefix = std::string(prefix), only_first](Piece piece, const TakePiece& next) {
    if (piece.text.starts_with(prefix) || (only_first && !piece.is_first)) return next(piece);
    next({std::string(prefix).append(piece.text), piece.is_first});
  };
}

}  // namespace

PreTokenizer split(Pattern pattern, Behavior behavior, bool invert) {
  return [pattern = std::move(pattern), behavior, invert](Piece piece, const TakePiece& next) {
    std::string_view held = piece.text.substr(0, 0);
    bool was_match = false;
    const auto release = [&] {
      if (held.empty() || (behavior == Behavior::Removed && was_match)) return;
      next({held, piece.is_first && held.data() == piece.text.data()});
    };
    for_each_part(pattern, piece.text, [&](std::string_view part, bool is_match) {
      is_match = is_match != invert;
      if (joins(behavior, was_match, is_match)) {
        held = {held.data(), held.size() + part.size()};
      } else {
        release();
        held = part;
      }
      was_match = is_match;
    });
    release();
  };
}

PreTokenizer split_at_spaces() { return split(character(is_space), Behavior::Removed); }

void add_bert(PreTokenizers& steps) {
  steps.push_back(split_at_spaces());
  steps.push_back(split(character(is_punctuation), Behavior::Isolated));
}

void add_byte_level(PreTokenizers& steps, bool add_prefix_space, bool split_as_gpt2) {
  if (add_prefix_space) steps.push_back(ensure_prefix(" ", false));
  if (split_as_gpt2) {
    const auto* words =
        R"('(?:[stmd]|re|ve|ll)| ?(?:\p{L}+|\p{N}+|[^\s\p{L}\p{N}]+)|\s+(?!\S)|\s+)";
    steps.push_back(split(regex(words), Behavior::Isolated));
  }
  steps.push_back(respell(to_byte_letters));
}

void add_metaspace(PreTokenizers& steps, std::string_view space, Prepend prepend, bool splits) {
  steps.push_back(respell(normalizers::replace(literal(" "), space)));
  if (prepend != Prepend::Never) steps.push_back(ensure_prefix(space, prepend == Prepend::First));
  if (splits) steps.push_back(split(literal(space), Behavior::MergedWithNext));
}

}  // namespace plait::models::pre_tokenizers
