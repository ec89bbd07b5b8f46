#pragma once

// All that a tokenizer is. A reader fills it in, and from then on it is constant.

#include "tokenizer/added_tokens.h"
#include "tokenizer/decoders.h"
#include "tokenizer/word_model.h"

namespace plait::models {

/// One item in the layout of a model's input: a special token, or one of the caller's texts.
struct InputPart {
  static InputPart text(int index, std::int32_t type_id) { return {kNoToken, type_id, index}; }

  TokenId id = kNoToken;
  std::int32_t type_id = 0;
  int text_index = 0;
};

using InputLayout = std::vector<InputPart>;

struct Pipeline {
  /// Call it when the vocabulary and the normalizers are complete. With no id, a token that the
  /// vocabulary lacks gets the next. A token that has been added already stays as it is.
  void add_token(std::string_view text, AddedToken token);
  /// `cls A sep`, and for a pair `B sep` after it, with one more `sep` between if `is_roberta`.
  void lay_out_as_bert(TokenId cls, TokenId sep, bool is_roberta);

  TokenId size() const { return std::max(vocabulary.size(), added.size()); }
  TokenId find(std::string_view token) const;
  std::optional<std::string_view> token(TokenId id) const;
  bool is_special(TokenId id) const { return id >= 0 && id < std::ssize(special) && special[id]; }

  std::string normalize(std::string_view text) const;
  /// The ids of the text alone, which is UTF-8.
  std::vector<TokenId> encode(std::string_view text, PlainRanges plain,
                              bool lowercase = false) const;

  Vocabulary vocabulary;
  Vocabulary added;
  /// Those of `added` that are normalized, as they then read. They decode to that.
  Vocabulary respelled;
  std::vector<bool> special;

  AddedTokenFinder raw_tokens;
  std::vector<Normalizer> normalizers;
  AddedTokenFinder normalized_tokens;
  PreTokenizers pre_tokenizers;
  std::unique_ptr<WordModel> model;
  InputLayout single = {InputPart::text(0, 0)};
  InputLayout pair = {InputPart::text(0, 0), InputPart::text(1, 1)};
  Decoders decoders;

  std::map<std::string, std::string> roles;
  std::map<std::string, std::string> chat_templates;
};

/// Throws if a step has made `size` bytes out of far fewer, as only a hostile chain of steps does.
void check_growth(std::size_t size, std::size_t original);

struct Tokenizer::State : Pipeline {};

inline constexpr const char* kLoadTokenizer = "Tokenizer::load";

/// The readers. Each names its files in its errors.
void read_tokenizer_json(const std::filesystem::path& path, Pipeline& pipeline);
/// The files that transformers keeps beside a tokenizer.json, which has been read.
void read_tokenizer_settings(const std::filesystem::path& folder, Pipeline& pipeline);
/// BERT's vocab.txt, and the files beside it.
void read_word_list(const std::filesystem::path& folder, Pipeline& pipeline);
void read_gguf_tokenizer(const std::filesystem::path& path, Pipeline& pipeline);

}  // namespace plait::models
