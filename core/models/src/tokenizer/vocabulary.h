#pragma once

#include <plait/models/tokenizer.h>

#include <array>

namespace plait::models {

inline constexpr TokenId kNoToken = -1;

/// Tokens by id and ids by token. Some ids may have no token.
class Vocabulary {
 public:
  /// Throws if the id is taken. Of equal tokens, `find` gives the last.
  void add(TokenId id, std::string_view token);

  TokenId find(std::string_view token) const { return slots_[place(token)]; }
  std::optional<std::string_view> token(TokenId id) const;
  /// One more than the largest id.
  TokenId size() const { return static_cast<TokenId>(spans_.size()); }
  TokenId count() const { return count_; }

 private:
  struct Span {
    std::int32_t begin = -1;
    std::int32_t size = 0;
  };

  std::string_view text_of(TokenId id) const {
    return {texts_.data() + spans_[id].begin, static_cast<std::size_t>(spans_[id].size)};
  }
  std::size_t place(std::string_view token) const;

  std::string texts_;
  std::vector<Span> spans_;
  std::vector<TokenId> slots_ = std::vector<TokenId>(16, kNoToken);  // a hash table
  TokenId count_ = 0;
};

/// The tokens `<0x00>` to `<0xFF>`, which spell what a vocabulary has no other token for.
class ByteTokens {
 public:
  ByteTokens(const Vocabulary& vocabulary, bool is_enabled);

  /// Appends a token for each byte, or if one is lacking, none.
  bool spell(std::string_view bytes, std::vector<TokenId>& ids) const;

 private:
  std::array<TokenId, 256> ids_ = {};
};

}  // namespace plait::models
