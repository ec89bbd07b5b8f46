// WordPiece: the longest token that fits, again and again. A word with a gap is unknown as a whole.

#include <algorithm>

#include <plait/utf8.h>
#include "tokenizer/trie.h"
#include "tokenizer/word_model.h"

namespace plait::models {
namespace {

class WordPiece final : public WordModel {
 public:
  WordPiece(const Vocabulary& vocabulary, TokenId unknown, std::string_view prefix,
            std::int32_t max_chars)
      : unknown_(unknown), max_chars_(max_chars) {
    for (TokenId id = 0; id < vocabulary.size(); ++id) {
      const std::string_view token = vocabulary.token(id).value_or("");
      starts_.add(token, id);
      if (token.starts_with(prefix)) continuations_.add(token.substr(prefix.size()), id);
    }
  }

  void encode(std::string_view word, const WordOutput& out) const override {
    const std::size_t first = out.ids.size();
    if (!is_too_long(word) && append_pieces(word, out)) return;
    out.ids.resize(first);
    out.ids.push_back(unknown_);
  }

 private:
  bool is_too_long(std::string_view word) const {
    return std::ssize(word) > max_chars_ &&
           std::ssize(word) - std::ranges::count_if(word, is_continuation) > max_chars_;
  }

  bool append_pieces(std::string_view word, const WordOutput& out) const {
    for (const Trie* tokens = &starts_; !word.empty(); tokens = &continuations_) {
      std::pair<std::size_t, TokenId> longest = {0, kNoToken};
      tokens->for_each_prefix(word, [&](std::size_t length, TokenId id) {
        if (out.allows(id)) longest = {length, id};
      });
      if (longest.second == kNoToken) return false;
      word.remove_prefix(longest.first);
      out.ids.push_back(longest.second);
    }
    return true;
  }

  TokenId unknown_;
  std::int32_t max_chars_;
  Trie starts_;
  Trie continuations_;
};

}  // namespace

std::unique_ptr<WordModel> word_piece(const Vocabulary& vocabulary, TokenId unknown,
                                      std::string_view prefix, std::int32_t max_chars) {
  return std::make_unique<WordPiece>(vocabulary, unknown, prefix, max_chars);
}

}  // namespace plait::models
