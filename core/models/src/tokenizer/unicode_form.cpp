// Unicode's normal forms. utf8proc's own function for them takes quadratic time on a run of marks.

#include <utf8proc.h>

#include <algorithm>

#include "tokenizer/characters.h"
#include "tokenizer/normalizers.h"

namespace plait::models::normalizers {
namespace {

using Codes = std::vector<utf8proc_int32_t>;

int combining_class(utf8proc_int32_t code) { return utf8proc_get_property(code)->combining_class; }

void decompose(char32_t code, bool compatibly, Codes& codes) {
  utf8proc_int32_t parts[18];  // U+FDFA has the most
  const auto options = compatibly ? UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT : UTF8PROC_DECOMPOSE;
  const auto count =
      utf8proc_decompose_char(static_cast<utf8proc_int32_t>(code), parts, std::ssize(parts),
                              utf8proc_option_t(options), nullptr);
  codes.insert(codes.end(), parts, parts + std::clamp<std::ptrdiff_t>(count, 0, std::ssize(parts)));
}

/// Moves decomposed characters to the end of `text`.
void flush(Codes& codes, bool composes, std::string& text) {
  for (auto begin = codes.begin(); begin != codes.end();) {
    const auto end = std::find_if_not(begin + 1, codes.end(), combining_class);
    if (end - begin > 1) std::ranges::stable_sort(begin, end, {}, combining_class);
    begin = end;
  }
  if (composes && codes.size() > 1) {
    const auto options = utf8proc_option_t(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), options));
  }
  for (const utf8proc_int32_t code : codes) append_char(text, code);
  codes.clear();
}

}  // namespace

Normalizer unicode_form(Form form) {
  const bool composes = form == Form::Nfc || form == Form::Nfkc;
  const bool compatibly = form == Form::Nfkc || form == Form::Nfkd;
  return [=](std::string_view text) {
    constexpr char32_t kLostVowel = 0x11A7;  // utf8proc 2.8 drops it after a Hangul syllable
    std::string result;
    result.reserve(text.size());
    Codes codes;
    for (std::size_t at = 0; at < text.size();) {
      const char32_t code = next_char(text, at);
      const bool stands_alone = code < 0x80 ? at == text.size() || char_length(text[at]) == 1
                                            : code == kLostVowel || is_too_new_for_forms(code);
      if (stands_alone) {
        if (!codes.empty()) flush(codes, composes, result);
        append_char(result, code);
      } else {
        decompose(code, compatibly, codes);
      }
    }
    flush(codes, composes, result);
    return result;
  };
}

}  // namespace plait::models::normalizers
