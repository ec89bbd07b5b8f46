// SentencePiece's map of replacements: the size of a double-array trie, the trie, and the texts
// that its leaves point to, each ending in a zero.

#include <utf8proc.h>

#include <cstdint>
#include <cstring>

#include "model_file.h"
#include "tokenizer/normalizers.h"

namespace plait::models::normalizers {
namespace {

/// The end of the grapheme cluster that begins at `at`.
std::size_t cluster_end(std::string_view text, std::size_t at) {
  utf8proc_int32_t state = 0;
  auto last = static_cast<utf8proc_int32_t>(next_char(text, at));
  for (std::size_t end = at; at < text.size(); at = end) {
    const auto code = static_cast<utf8proc_int32_t>(next_char(text, end));
    const bool are_ascii = (last | code) < 0x80 && last != '\r';
    if (are_ascii || utf8proc_grapheme_break_stateful(last, code, &state)) break;
    last = code;
  }
  return at;
}

class Precompiled {
 public:
  explicit Precompiled(std::string_view map) {
    std::uint32_t size = 0;
    map.remove_prefix(map.copy(reinterpret_cast<char*>(&size), sizeof size));
    if (size == 0 || size % 4 != 0 || size > map.size() || !is_utf8(map.substr(size))) {
      damaged("the precompiled character map is damaged");
    }
    units_.resize(size / 4);
    std::memcpy(units_.data(), map.data(), size);
    texts_ = map.substr(size);
  }

  // SentencePiece takes the longest key at each place. The tokenizers package replaces a short
  // cluster as a whole by its shortest key, and the models were tuned and are served with that.
  std::string operator()(std::string_view text) const {
    constexpr std::size_t kLongCluster = 6;
    std::string result;
    result.reserve(text.size());
    for (std::size_t at = 0; at < text.size();) {
      const std::size_t end = cluster_end(text, at);
      const bool is_one = end - at == char_length(text[at]);
      if (!is_one && end - at < kLongCluster && replace(text.substr(at, end - at), result))
        at = end;
      while (at < end) {
        const std::string_view one = text.substr(at, char_length(text[at]));
        if (!replace(one, result)) result += one;
        at += one.size();
      }
    }
    return result;
  }

 private:
  std::uint32_t unit(std::size_t place) const { return place < units_.size() ? units_[place] : 0; }
  static std::uint32_t offset(std::uint32_t unit) { return unit >> 10 << (unit & 0x200 ? 8 : 0); }

  /// Appends the text of the shortest key that `source` begins with, if there is one.
  bool replace(std::string_view source, std::string& result) const {
    constexpr std::uint32_t kIsValue = 1U << 31;
    constexpr std::uint32_t kHasLeaf = 0x100;
    std::uint32_t place = offset(unit(0));
    for (const unsigned char byte : source) {
      const std::uint32_t node = unit(place ^= byte);
      if (byte == 0 || (node & (kIsValue | 0xFF)) != byte) return false;
      place ^= offset(node);
      if ((node & kHasLeaf) == 0) continue;
      const std::uint32_t begin = unit(place) & ~kIsValue;
      if (begin >= texts_.size() || is_continuation(texts_[begin])) {
        fail(ErrorCode::Parse, "Tokenizer", "the precompiled character map is damaged");
      }
      result += &texts_[begin];
      return true;
    }
    return false;
  }

  std::vector<std::uint32_t> units_;
  std::string texts_;
};

}  // namespace

Normalizer precompiled(std::string_view map) { return Precompiled(map); }

}  // namespace plait::models::normalizers
