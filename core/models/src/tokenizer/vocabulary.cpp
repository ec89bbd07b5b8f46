#include "tokenizer/vocabulary.h"

#include <algorithm>
#include <utility>

#include <plait/utf8.h>
#include "model_file.h"

namespace plait::models {

void Vocabulary::add(TokenId id, std::string_view token) {
  // These bound what a small file can make a loader allocate, and the work at each byte of a text.
  constexpr TokenId kMaxIds = 1 << 22;
  constexpr std::size_t kMaxTokenBytes = 4096;
  constexpr std::size_t kMaxBytes = 16 << 20;
  if (id >= kMaxIds) unsupported("an id of ", kMaxIds, " or more");
  if (token.size() > kMaxTokenBytes) unsupported("a token of more than ", kMaxTokenBytes, " bytes");
  if (texts_.size() > kMaxBytes) unsupported("a vocabulary of more than 16 MiB");
  if (!is_utf8(token)) damaged("the token ", quote(token), " is not UTF-8");
  if (const auto other = this->token(id)) {
    damaged("the tokens ", quote(*other), " and ", quote(token), " both have the id ", id);
  }

  if (++count_ > std::ssize(slots_) / 2) {
    for (const TokenId old : std::exchange(slots_, std::vector(slots_.size() * 4, kNoToken))) {
      if (old != kNoToken) slots_[place(text_of(old))] = old;
    }
  }
  if (id >= size()) spans_.resize(id + 1);
  spans_[id] = {static_cast<std::int32_t>(texts_.size()), static_cast<std::int32_t>(token.size())};
  texts_ += token;
  slots_[place(token)] = id;
}

std::optional<std::string_view> Vocabulary::token(TokenId id) const {
  if (id < 0 || id >= size() || spans_[id].begin < 0) return std::nullopt;
  return text_of(id);
}

std::size_t Vocabulary::place(std::string_view token) const {
  const std::size_t mask = slots_.size() - 1;
  std::size_t at = std::hash<std::string_view>()(token) & mask;
  while (slots_[at] != kNoToken && text_of(slots_[at]) != token) at = (at + 1) & mask;
  return at;
}

ByteTokens::ByteTokens(const Vocabulary& vocabulary, bool is_enabled) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  for (std::size_t byte = 0; byte < ids_.size(); ++byte) {
    const std::string token = {'<', '0', 'x', kDigits[byte / 16], kDigits[byte % 16], '>'};
    ids_[byte] = is_enabled ? vocabulary.find(token) : kNoToken;
  }
}

bool ByteTokens::spell(std::string_view bytes, std::vector<TokenId>& ids) const {
  if (std::ranges::any_of(bytes, [&](unsigned char byte) { return ids_[byte] == kNoToken; })) {
    return false;
  }
  for (const unsigned char byte : bytes) ids.push_back(ids_[byte]);
  return true;
}

}  // namespace plait::models
