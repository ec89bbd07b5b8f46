#include "tokenizer/added_tokens.h"

#include <algorithm>

#include "tokenizer/characters.h"

namespace plait::models {
namespace {

bool touches_word(std::string_view text, std::size_t begin, std::size_t end) {
  return (begin > 0 && is_word_character(previous_char(text, begin))) ||
         (end < text.size() && is_word_character(next_char(text, end)));
}

}  // namespace

PlainRanges overlapping(PlainRanges ranges, TextRange part) {
  return {std::ranges::upper_bound(ranges, part.begin, {}, &TextRange::end),
          std::ranges::lower_bound(ranges, part.end, {}, &TextRange::begin)};
}

void AddedTokenFinder::add(std::string_view text, const AddedToken& token) {
  if (text.empty()) return;
  trie_.add(text, static_cast<std::int32_t>(tokens_.size()));
  tokens_.push_back(token);
  has_special_ |= token.is_special;
  first_bytes_[static_cast<unsigned char>(text[0])] = true;
}

void AddedTokenFinder::split(Piece piece, PlainRanges plain, std::vector<TokenId>& ids,
                             const TakePiece& next) const {
  const std::string_view text = piece.text;
  std::size_t done = 0;
  const auto pass_on = [&](std::string_view between) {
    if (!between.empty()) next({between, piece.is_first && done == 0});
  };
  for (std::size_t at = 0, end = 0; at < text.size() && !tokens_.empty(); at = end) {
    end = at + 1;
    if (!first_bytes_[static_cast<unsigned char>(text[at])]) continue;
    const AddedToken* longest = nullptr;
    trie_.for_each_prefix(text.substr(at), [&](std::size_t length, std::int32_t index) {
      longest = &tokens_[index];
      end = at + length;
    });
    if (longest == nullptr || (longest->is_single_word && touches_word(text, at, end))) continue;
    if (const PlainRanges hit = overlapping(plain, {at, end});
        longest->is_special && !hit.empty()) {
      end = std::min(end, hit.back().end);
      continue;
    }
    // A token of white space may lie within what the one before it has taken.
    std::string_view before = text.substr(done, std::max(at, done) - done);
    if (longest->strips_left) before.remove_suffix(trailing_space(before));
    pass_on(before);
    ids.push_back(longest->id);
    done = longest->strips_right ? std::max(done, end) : end;
    if (longest->strips_right) done += leading_space(text.substr(done));
  }
  pass_on(text.substr(done));
}

}  // namespace plait::models
