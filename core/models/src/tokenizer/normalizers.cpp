#include "tokenizer/normalizers.h"

#include <utf8proc.h>

#include "tokenizer/characters.h"

namespace plait::models::normalizers {
namespace {

/// `rewrite(code, result)` appends what a character becomes.
template <class Rewrite>
Normalizer each_character(Rewrite rewrite) {
  return [rewrite](std::string_view text) {
    std::string result;
    result.reserve(text.size());
    for (std::size_t at = 0; at < text.size();) rewrite(next_char(text, at), result);
    return result;
  };
}

Normalizer without(bool (*is_mark)(char32_t)) {
  return each_character([is_mark](char32_t code, std::string& result) {
    if (code < 0x80 || !is_mark(code)) append_char(result, code);
  });
}

/// BERT's list, with its gap from U+2B820 to U+2B91F as the tokenizers package has it.
bool is_ideograph(char32_t code) {
  return code >= 0x3400 &&
         (code <= 0x4DBF || (code >= 0x4E00 && code <= 0x9FFF) ||
          (code >= 0xF900 && code <= 0xFAFF) || (code >= 0x20000 && code <= 0x2A6DF) ||
          (code >= 0x2A700 && code <= 0x2B81F) || (code >= 0x2B920 && code <= 0x2CEAF) ||
          (code >= 0x2F800 && code <= 0x2FA1F));
}

void clean(char32_t code, std::string& result) {
  if (code >= ' ' && code <= '~') return append_char(result, code);
  const bool is_layout = code == '\t' || code == '\n' || code == '\r';
  if (code == 0xFFFD || (is_control(code) && !is_layout)) return;
  append_char(result, is_space(code) ? ' ' : code);
}

void space_ideograph(char32_t code, std::string& result) {
  if (is_ideograph(code)) result += ' ';
  append_char(result, code);
  if (is_ideograph(code)) result += ' ';
}

}  // namespace

Normalizer replace(Pattern pattern, std::string_view replacement) {
  return [pattern = std::move(pattern), with = std::string(replacement)](std::string_view text) {
    return replace_all(text, pattern, with);
  };
}

Normalizer prepend(std::string_view prefix) {
  return [prefix = std::string(prefix)](std::string_view text) {
    return text.empty() ? std::string() : std::string(prefix).append(text);
  };
}

Normalizer strip(bool left, bool right) {
  return [=](std::string_view text) {
    if (left) text.remove_prefix(leading_space(text));
    if (right) text.remove_suffix(trailing_space(text));
    return std::string(text);
  };
}

Normalizer lowercase() {
  return each_character([](char32_t code, std::string& result) {
    if (code < 0x80) return append_char(result, code >= 'A' && code <= 'Z' ? code | 0x20 : code);
    append_char(result, utf8proc_tolower(static_cast<utf8proc_int32_t>(code)));
    if (code == U'İ') append_char(result, 0x307);  // it keeps its dot
  });
}

Normalizer strip_marks() { return without(is_mark); }

Normalizer nmt() {
  return each_character([](char32_t code, std::string& result) {
    constexpr std::u32string_view kSpaces =
        U"\t\n\f\r\x1680\x200B\x200C\x200D\x200E\x200F\x2028\x2029\x2581\xFEFF\xFFFD";
    if (kSpaces.find(code) != std::u32string_view::npos) return append_char(result, ' ');
    if ((code > 0 && code < ' ') || code == 0x7F || code == 0x8F || code == 0x9F) return;
    append_char(result, code);
  });
}

void add_bert(std::vector<Normalizer>& steps, const BertOptions& options) {
  if (options.clean_text) steps.push_back(each_character(clean));
  if (options.space_ideographs) steps.push_back(each_character(space_ideograph));
  if (options.strip_accents) {
    steps.push_back(unicode_form(Form::Nfd));
    steps.push_back(without(is_nonspacing_mark));
  }
  if (options.lowercase) steps.push_back(lowercase());
}

}  // namespace plait::models::normalizers
