// Byte pair encoding: a word starts as its characters, and neighbours merge in order of rank.

#include <atomic>
#include <bitset>
#include <utility>

#include <plait/utf8.h>
#include "model_file.h"
#include "tokenizer/merge_queue.h"
#include "tokenizer/pair_map.h"
#include "tokenizer/word_model.h"

namespace plait::models {
namespace {

class Bpe final : public WordModel {
 public:
  Bpe(const Vocabulary& vocabulary, const std::vector<BpeMerge>& merges, BpeOptions options)
      : vocabulary_(vocabulary),
        options_(std::move(options)),
        bytes_(vocabulary, options_.byte_fallback),
        is_whole_(vocabulary.size()) {
    rules_.reserve(merges.size());
    for (const BpeMerge& merge : merges) {
      rules_.at(merge.left, merge.right) = {merge.merged, merge.rank};
      may_join_[seam(vocabulary.token(merge.left).value_or(""),
                     vocabulary.token(merge.right).value_or(""))] = true;
    }
  }

  void encode(std::string_view word, const WordOutput& out) const override {
    const TokenId whole = vocabulary_.find(word);
    if (append_whole(whole, options_.ignore_merges, out)) return;
    // Each stretch that no merge can leave is encoded alone. Without a pre-tokenizer, where a whole
    // text is one word, these are about its words.
    for (std::string_view rest = word; !rest.empty();) {
      const std::string_view stretch =
          rest.substr(0, has_affixes() ? rest.size() : first_cut(rest));
      rest.remove_prefix(stretch.size());
      const TokenId id = stretch.size() == word.size() ? whole : vocabulary_.find(stretch);
      if (!append_whole(id, false, out)) append_merged(stretch, id, out);
    }
  }

 private:
  struct Rule {
    TokenId merged = kNoToken;
    std::uint32_t rank = 0;
  };

  /// The two bytes that meet between two texts.
  static std::size_t seam(std::string_view before, std::string_view after) {
    if (before.empty() || after.empty()) return 0;
    return static_cast<unsigned char>(before.back()) << 8 | static_cast<unsigned char>(after[0]);
  }

  bool has_affixes() const { return !options_.prefix.empty() || !options_.suffix.empty(); }

  /// The first place between two known characters that no merge joins, or else the end.
  std::size_t first_cut(std::string_view text) const {
    const auto is_known = [&](std::size_t at) {
      return vocabulary_.find(text.substr(at, char_length(text[at]))) != kNoToken;
    };
    for (std::size_t last = 0, at = 0;; last = at) {
      at += char_length(text[at]);
      if (at == text.size()) return at;
      const bool may_join = may_join_[seam(text.substr(0, at), text.substr(at))];
      if (!may_join && is_known(last) && is_known(at)) return at;
    }
  }

  bool append_whole(TokenId id, bool whatever_merges_make, const WordOutput& out) const {
    if (id == kNoToken || !out.allows(id)) return false;
    if (!whatever_merges_make && !is_whole_[id].load(std::memory_order_relaxed)) return false;
    out.ids.push_back(id);
    return true;
  }

  /// `whole` is the token with this text, if there is one.
  void append_merged(std::string_view text, TokenId whole, const WordOutput& out) const {
    const auto first = std::ssize(out.ids);
    append_characters(text, out.ids);
    merge(std::span(out.ids).subspan(first), out);
    out.ids.erase(std::remove(out.ids.begin() + first, out.ids.end(), kNoToken), out.ids.end());
    if (std::ssize(out.ids) == first + 1 && out.ids.back() == whole && out.barred == nullptr) {
      is_whole_[whole].store(true, std::memory_order_relaxed);
    }
  }

  void append_characters(std::string_view word, std::vector<TokenId>& ids) const {
    std::string affixed;
    bool owes_unknown = false;
    for (std::size_t at = 0, end = 0; at < word.size(); at = end) {
      end = at + char_length(word[at]);
      std::string_view token = word.substr(at, end - at);
      if (has_affixes()) {
        affixed.assign(at > 0 ? options_.prefix : "").append(token);
        if (end == word.size()) affixed += options_.suffix;
        token = affixed;
      }
      if (const TokenId id = vocabulary_.find(token); id != kNoToken) {
        if (std::exchange(owes_unknown, false)) ids.push_back(options_.unknown);
        ids.push_back(id);
      } else if (!bytes_.spell(token, ids) && options_.unknown != kNoToken) {
        if (owes_unknown && !options_.fuse_unknown) ids.push_back(options_.unknown);
        owes_unknown = true;
      }
    }
    if (owes_unknown) ids.push_back(options_.unknown);
  }

  /// Leaves `kNoToken` in place of each symbol that has joined the one before it.
  void merge(std::span<TokenId> symbols, const WordOutput& out) const {
    struct Links {
      std::uint32_t before;
      std::uint32_t after;
    };
    const auto size = static_cast<std::uint32_t>(symbols.size());
    std::vector<Links> links(size);
    const auto rule_at = [&](std::uint32_t place) -> const Rule* {
      if (place >= size || symbols[place] == kNoToken || links[place].after == size) return nullptr;
      const Rule* rule = rules_.find(symbols[place], symbols[links[place].after]);
      return rule != nullptr && out.allows(rule->merged) ? rule : nullptr;
    };
    MergeQueue queue(size);
    const auto consider = [&](std::uint32_t place) {
      if (const Rule* rule = rule_at(place)) queue.push({rule->rank, place});
    };

    for (std::uint32_t place = 0; place < size; ++place) {
      links[place] = {place - 1, place + 1};
      consider(place);
    }
    while (const auto entry = queue.pop()) {
      const Rule* rule = rule_at(entry->place);
      if (rule == nullptr || rule->rank != entry->rank) continue;  // another merge came first
      Links& link = links[entry->place];
      symbols[entry->place] = rule->merged;
      symbols[link.after] = kNoToken;
      link.after = links[link.after].after;
      if (link.after < size) links[link.after].before = entry->place;
      consider(link.before);
      consider(entry->place);
    }
  }

  const Vocabulary& vocabulary_;
  BpeOptions options_;
  ByteTokens bytes_;
  PairMap<Rule> rules_;
  std::bitset<1 << 16> may_join_;
  /// The tokens that merging has been seen to make from their own text, as most words are made.
  /// Learning them all would take longer than the rest of loading.
  mutable std::vector<std::atomic<bool>> is_whole_;
};

}  // namespace

BpeMerge bpe_merge(const Vocabulary& vocabulary, std::string_view left, std::string_view right,
                   std::size_t rank, std::string_view prefix) {
  const auto id_of = [&](std::string_view token) {
    const TokenId id = vocabulary.find(token);
    if (id == kNoToken) damaged("merge ", rank, " needs ", quote(token), ", which is not a token");
    return id;
  };
  const std::string_view rest = right.substr(std::min(prefix.size(), right.size()));
  return {id_of(left), id_of(right), id_of(std::string(left).append(rest)),
          static_cast<std::uint32_t>(rank)};
}

BpeMerge bpe_merge(const Vocabulary& vocabulary, std::string_view both, std::size_t rank,
                   std::string_view prefix) {
  const std::size_t space = both.find(' ', 1);
  if (space == std::string_view::npos) damaged("the merge ", quote(both), " is not of two tokens");
  return bpe_merge(vocabulary, both.substr(0, space), both.substr(space + 1), rank, prefix);
}

std::unique_ptr<WordModel> bpe(const Vocabulary& vocabulary, const std::vector<BpeMerge>& merges,
                               BpeOptions options) {
  return std::make_unique<Bpe>(vocabulary, merges, std::move(options));
}

}  // namespace plait::models
