// Unigram: of all the ways to cut a word into tokens, the one whose scores add up highest.

#include <plait/message.h>

#include <algorithm>

#include <plait/utf8.h>
#include "tokenizer/trie.h"
#include "tokenizer/word_model.h"

namespace plait::models {
namespace {

class Unigram final : public WordModel {
 public:
  Unigram(const Vocabulary& vocabulary, std::vector<double> scores, TokenId unknown,
          bool byte_fallback)
      : scores_(std::move(scores)), unknown_(unknown), bytes_(vocabulary, byte_fallback) {
    constexpr double kUnknownPenalty = 10;  // SentencePiece's
    if (!scores_.empty()) unknown_score_ = std::ranges::min(scores_) - kUnknownPenalty;
    for (TokenId id = 0; id < vocabulary.size(); ++id) {
      tokens_.add(vocabulary.token(id).value_or(""), id);
    }
  }

  void encode(std::string_view word, const WordOutput& out) const override {
    const std::vector<Cut> best = best_cuts(word, out);
    const auto first = std::ssize(out.ids);
    for (std::size_t end = word.size(), begin = 0; end > 0; end = begin) {
      begin = end - best[end].length;
      if (best[end].id != unknown_) {
        out.ids.push_back(best[end].id);
        continue;
      }
      while (begin > 0 && best[begin].id == unknown_) begin -= best[begin].length;
      const std::string_view run = word.substr(begin, end - begin);
      if (unknown_ == kNoToken) {
        fail(ErrorCode::InvalidArgument, "Tokenizer::encode", "no token spells ", quote(run),
             ", and the tokenizer has no unknown token");
      }
      if (!bytes_.spell(std::string(run.rbegin(), run.rend()), out.ids)) {
        out.ids.push_back(unknown_);
      }
    }
    std::reverse(out.ids.begin() + first, out.ids.end());
  }

 private:
  /// The best way to reach a place in the word, and its last token.
  struct Cut {
    double score = 0;
    TokenId id = kNoToken;
    std::uint32_t length = 0;
  };

  std::vector<Cut> best_cuts(std::string_view word, const WordOutput& out) const {
    std::vector<Cut> best(word.size() + 1);
    for (std::size_t at = 0, step = 0; at < word.size(); at += step) {
      step = char_length(word[at]);
      const auto offer = [&](std::size_t length, TokenId id, double score) {
        Cut& cut = best[at + length];
        score += best[at].score;
        if (cut.length == 0 || score > cut.score) {
          cut = {score, id, static_cast<std::uint32_t>(length)};
        }
      };
      bool is_known = false;
      tokens_.for_each_prefix(word.substr(at), [&](std::size_t length, TokenId id) {
        if (!out.allows(id)) return;
        offer(length, id, scores_[id]);
        is_known |= length == step;
      });
      if (!is_known) offer(step, unknown_, unknown_score_);
    }
    return best;
  }

  std::vector<double> scores_;
  TokenId unknown_;
  double unknown_score_ = 0;
  ByteTokens bytes_;
  Trie tokens_;
};

}  // namespace

std::unique_ptr<WordModel> unigram(const Vocabulary& vocabulary, std::vector<double> scores,
                                   TokenId unknown, bool byte_fallback) {
  return std::make_unique<Unigram>(vocabulary, std::move(scores), unknown, byte_fallback);
}

}  // namespace plait::models
