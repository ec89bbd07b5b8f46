#pragma once

// Between text and a model's token ids, as Hugging Face's `tokenizers` package does it.

#include <plait/attributes.h>
#include <plait/models/chat_template.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace plait::models {

using TokenId = std::int32_t;

struct EncodeOptions {
  /// Puts the model's own tokens around the text, such as `[CLS]` and `[SEP]`, or a BOS.
  bool add_special_tokens = true;
  /// Treats a special token that the text spells out as plain text. Set it for what users type.
  bool split_special_tokens = false;
  /// Drops ids from the end of the text, or of the longer of a pair, until there are at most this
  /// many. Those of `add_special_tokens` count, and are never dropped.
  std::optional<std::int64_t> max_length = {};
  /// Lowers the case of all but the special tokens, ahead of the tokenizer's own normalizers.
  bool lowercase = false;
};

struct DecodeOptions {
  bool skip_special_tokens = false;
};

struct EncodedPair {
  std::vector<TokenId> ids = {};
  /// For each id, the row of the model's token type embeddings.
  std::vector<std::int32_t> type_ids = {};
};

/// Immutable. Copies share one vocabulary, and any number of threads may use one.
class PLAIT_API Tokenizer {
 public:
  /// From a model's folder, a tokenizer.json with the files beside it, or a .gguf. Throws
  /// `ErrorCode::Io` if a file cannot be read, `Parse` if it is damaged, and `Unsupported` if it
  /// asks for something that plait lacks. The padding and truncation of a tokenizer.json are left
  /// to the caller, as transformers leaves them.
  static Tokenizer load(const std::filesystem::path& path);

  /// Throws `ErrorCode::InvalidArgument` unless `text` is UTF-8.
  std::vector<TokenId> encode(std::string_view text, const EncodeOptions& options = {}) const;
  /// The ids of a rendered chat, with none added. A special token that overlaps one of its
  /// `data_ranges` is plain text, so a message cannot end its turn or speak for another role.
  std::vector<TokenId> encode(const RenderedChat& chat) const;
  /// Two texts as one input, as a reranker takes them.
  EncodedPair encode_pair(std::string_view first, std::string_view second,
                          const EncodeOptions& options = {}) const;

  /// Always UTF-8: bytes that form no character become U+FFFD. An id with no token gives no text,
  /// since models often have more rows than tokens. A negative id is `ErrorCode::OutOfRange`.
  std::string decode(std::span<const TokenId> ids, const DecodeOptions& options = {}) const;

  /// One more than the largest id, added tokens included.
  std::int64_t vocab_size() const;
  /// Tokens are spelled as in the vocabulary: `Ġthe`, `##ing`, `<0x0A>`.
  std::optional<TokenId> token_to_id(std::string_view token) const;
  /// The text lives as long as this tokenizer or a copy of it.
  std::optional<std::string_view> id_to_token(TokenId id) const;
  /// Whether `skip_special_tokens` drops it.
  bool is_special(TokenId id) const;

  /// The tokens that the files give a role, by transformers' names for the roles: `bos_token`,
  /// `eos_token`, `pad_token`, `unk_token`, `sep_token`, `cls_token`, `mask_token` and any other.
  const std::map<std::string, std::string>& special_tokens() const;
  /// Empty if no token of the vocabulary has that role.
  std::optional<TokenId> special_token_id(const std::string& role) const;
  /// The source of each chat template, by name. A model's only one is named `default`.
  const std::map<std::string, std::string>& chat_templates() const;
  /// Renders `tool_use` if there are tools and it exists, or else `default`, with the special
  /// tokens as variables unless `options` has them. Give the result to `encode`.
  /// Throws `ErrorCode::InvalidArgument` if there is no such template.
  RenderedChat apply_chat_template(const std::vector<ChatMessage>& messages,
                                   const ChatTemplateOptions& options = {}) const;

 private:
  friend class DecodeStream;
  struct State;
  explicit Tokenizer(std::shared_ptr<const State> state);

  std::shared_ptr<const State> state_;
};

/// Decodes ids as they are generated. Each piece is UTF-8, and together the pieces are what
/// `Tokenizer::decode` gives for all the ids. One thread at a time may use it.
class PLAIT_API DecodeStream {
 public:
  explicit DecodeStream(const Tokenizer& tokenizer, const DecodeOptions& options = {});

  DecodeStream(DecodeStream&&) noexcept;
  DecodeStream& operator=(DecodeStream&&) noexcept;
  ~DecodeStream();

  /// The text that no later id can change, which may be none. It lasts until the next call.
  std::string_view step(TokenId id);
  /// The text that was held back. The next `step` begins a new text.
  std::string_view finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace plait::models
