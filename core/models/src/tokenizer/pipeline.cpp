#include "tokenizer/pipeline.h"

#include <plait/message.h>

#include <algorithm>

namespace plait::models {
namespace {

/// Where the ranges of `text` lie in its `part` once that is normalized. Each place follows from
/// the one before, by normalizing from a visible ASCII character, which no step looks behind.
std::vector<TextRange> normalized_ranges(const Normalizer& normalize, std::string_view text,
                                         TextRange part, PlainRanges ranges) {
  std::size_t anchor = part.begin;
  std::size_t last = part.begin;
  std::size_t place = 0;
  const auto advance = [&](std::size_t to) {
    to = std::clamp(to, part.begin, part.end);
    place += normalize(text.substr(anchor, to - anchor)).size();
    place -= normalize(text.substr(anchor, last - anchor)).size();
    for (; last < to; ++last) {
      if (text[last] > ' ' && text[last] <= '~') anchor = last;
    }
    return place;
  };
  std::vector<TextRange> moved;
  for (const TextRange range : ranges) {
    const std::size_t begin = std::max(advance(range.begin), moved.empty() ? 0 : moved.back().end);
    if (const std::size_t end = advance(range.end); end > begin) moved.push_back({begin, end});
  }
  return moved;
}

}  // namespace

void check_growth(std::size_t size, std::size_t original) {
  if (size <= 64 * original + 4096) return;
  fail(ErrorCode::Unsupported, "Tokenizer", "its steps make ", size, " bytes out of ", original);
}

void Pipeline::add_token(std::string_view text, AddedToken token) {
  if (text.empty() || added.find(text) != kNoToken) return;
  if (token.id == kNoToken) token.id = vocabulary.find(text);
  if (token.id == kNoToken) token.id = std::max(vocabulary.count(), added.size());
  added.add(token.id, text);
  special.resize(size());
  special[token.id] = token.is_special;
  if (!token.is_normalized) return raw_tokens.add(text, token);
  const std::string normalized = normalize(text);
  respelled.add(token.id, normalized);
  normalized_tokens.add(normalized, token);
}

void Pipeline::lay_out_as_bert(TokenId cls, TokenId sep, bool is_roberta) {
  pair = single = {{cls}, InputPart::text(0, 0), {sep}};
  if (is_roberta) pair.push_back({sep});
  const std::int32_t type_id = is_roberta ? 0 : 1;
  pair.push_back(InputPart::text(1, type_id));
  pair.push_back({sep, type_id});
}

TokenId Pipeline::find(std::string_view token) const {
  const TokenId id = added.find(token);
  return id != kNoToken ? id : vocabulary.find(token);
}

std::optional<std::string_view> Pipeline::token(TokenId id) const {
  const auto text = added.token(id);
  return text ? text : vocabulary.token(id);
}

std::string Pipeline::normalize(std::string_view text) const {
  std::string result(text);
  for (const Normalizer& step : normalizers) {
    result = step(result);
    check_growth(result.size(), text.size());
  }
  return result;
}

std::vector<TokenId> Pipeline::encode(std::string_view text, PlainRanges plain,
                                      bool lowercase) const {
  const Normalizer normal = [this, lowercase](std::string_view part) {
    return lowercase ? normalize(normalizers::lowercase()(part)) : normalize(part);
  };
  std::vector<TokenId> ids;
  ids.reserve(text.size() / 4);
  WordOutput out = {ids};

  // Step i is pre-tokenizer i, and the last is the model.
  std::vector<TakePiece> steps(pre_tokenizers.size() + 1);
  steps.back() = [this, &out](Piece word) {
    // The models count places in 32 bits.
    if (word.text.size() > INT32_MAX)
      fail(ErrorCode::OutOfRange, "Tokenizer::encode", "a word is over 2 GiB");
    model->encode(word.text, out);
  };
  for (std::size_t i = 0; i < pre_tokenizers.size(); ++i) {
    steps[i] = [&, i, taken = std::size_t{0}](Piece piece) mutable {
      check_growth(taken += piece.text.size(), text.size());
      pre_tokenizers[i](piece, steps[i + 1]);
    };
  }

  raw_tokens.split({text, true}, plain, ids, [&](Piece piece) {
    const std::size_t begin = piece.text.data() - text.data();
    const TextRange part = {begin, begin + piece.text.size()};
    const PlainRanges within = overlapping(plain, part);
    out.barred = within.empty() || special.empty() ? nullptr : &special;
    std::vector<TextRange> moved;
    if (normalized_tokens.has_special()) moved = normalized_ranges(normal, text, part, within);
    // Once the first character is dropped, nothing begins the text.
    const bool is_first =
        piece.is_first && !normalize(text.substr(0, char_length(text[0]))).empty();
    normalized_tokens.split({normal(piece.text), is_first}, moved, ids, steps[0]);
  });
  return ids;
}

}  // namespace plait::models
