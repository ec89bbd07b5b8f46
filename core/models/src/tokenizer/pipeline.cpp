#include "tokenizer/pipeline.h"

#include <plait/message.h>

namespace plait::models {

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

std::vector<TokenId> Pipeline::encode(std::string_view text, const EncodeOptions& options) const {
  const bool split_special_tokens = options.split_special_tokens;
  std::vector<TokenId> ids;
  ids.reserve(text.size() / 4);
  const WordOutput out = {ids, split_special_tokens && !special.empty() ? &special : nullptr};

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

  raw_tokens.split({text, true}, split_special_tokens, ids, [&](Piece piece) {
    // Once the first character is dropped, nothing begins the text.
    const bool is_first =
        piece.is_first && !normalize(text.substr(0, char_length(text[0]))).empty();
    const std::string normal =
        options.lowercase ? normalize(normalizers::lowercase()(piece.text)) : normalize(piece.text);
    normalized_tokens.split({normal, is_first}, split_special_tokens, ids, steps[0]);
  });
  return ids;
}

}  // namespace plait::models
