#include "template/text.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include <plait/utf8.h>
#include "template/budget.h"

namespace plait::models::jinja {
namespace {

constexpr std::size_t kBytesPerStep = 16;

char32_t previous_char(std::string_view text, std::size_t& at) {
  while (is_continuation(text[--at])) {
  }
  std::size_t start = at;
  return next_char(text, start);
}

bool is_cased(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT) ||
         std::cmp_not_equal(utf8proc_tolower(code), utf8proc_toupper(code)) || code == U'ª' ||
         code == U'º';
}

/// Whether the nearest character on that side has a case, leaving out accents and apostrophes.
bool has_cased_neighbour(std::string_view text, std::size_t at, Side side) {
  while (side == Side::Left ? at > 0 : at < text.size()) {
    const char32_t code = side == Side::Left ? previous_char(text, at) : next_char(text, at);
    const std::string_view category = utf8proc_category_string(code);
    if (std::string_view("Mn Me Cf Lm Sk").find(category) == kNowhere &&
        std::u32string_view(U"'.:\u00B7\u0387\u2018\u2019").find(code) == kNowhere) {
      return is_cased(code);
    }
  }
  return false;
}

void append_lower(std::string& out, std::string_view text, std::size_t begin) {
  std::size_t end = begin;
  const char32_t code = next_char(text, end);
  if (code == U'İ') {
    out += "i\u0307";
  } else if (code == U'Σ' && has_cased_neighbour(text, begin, Side::Left) &&
             !has_cased_neighbour(text, end, Side::Right)) {
    out += "ς";
  } else {
    append_char(out, utf8proc_tolower(code));
  }
}

/// utf8proc maps one character to one. Those that become several, as ß does, fold to several too.
void append_upper(std::string& out, char32_t code, bool is_title) {
  utf8proc_int32_t folded[4];
  const auto count = utf8proc_decompose_char(code, folded, 4, UTF8PROC_CASEFOLD, nullptr);
  if (count < 2 || utf8proc_category(code) == UTF8PROC_CATEGORY_LU) {
    return append_char(out, is_title ? utf8proc_totitle(code) : utf8proc_toupper(code));
  }
  if (is_title) unsupported("the title case of a letter that becomes several");
  for (int i = 0; i < count; ++i) append_char(out, utf8proc_toupper(folded[i]));
}

/// The next separator in `text` from `at`, as its two ends.
std::pair<std::size_t, std::size_t> find_space(std::string_view text, std::size_t at, Side from) {
  if (from == Side::Left) {
    for (std::size_t begin = at; at < text.size(); begin = at) {
      if (is_space(next_char(text, at))) {
        return {begin, text.size() - strip(text.substr(at), Side::Left).size()};
      }
    }
  } else {
    for (std::size_t end = text.size() - at, begin = end; begin > 0; end = begin) {
      if (is_space(previous_char(text, begin))) {
        return {text.size() - end, text.size() - strip(text.substr(0, begin), Side::Right).size()};
      }
    }
  }
  return {kNowhere, kNowhere};
}

}  // namespace

void Text::charge(std::size_t more) const {
  const std::int64_t limit = Budget::current().max_bytes;
  if (std::cmp_greater(size() + more, limit)) {
    stop(ErrorCode::OutOfRange, "a text has over ", limit, " bytes (max_bytes)");
  }
  spend((size() % kBytesPerStep + more) / kBytesPerStep);
}

void Text::append(std::string_view bytes, bool is_data) {
  charge(bytes.size());
  bytes_ += bytes;
  is_data_.append(bytes.size(), is_data);
}

void Text::append(const Text& other, std::size_t begin, std::size_t end) {
  const std::size_t count = std::min(end, other.size()) - begin;
  charge(count);
  bytes_.append(other.bytes_, begin, count);
  is_data_.append(other.is_data_, begin, count);
}

Text Text::part(std::size_t begin, std::size_t end) const {
  spend(2);  // for the object itself
  Text text;
  text.append(*this, begin, end);
  return text;
}

bool is_space(char32_t code) {
  if (code < 0x80) return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ');
  return code == 0x85 || utf8proc_category_string(code)[0] == 'Z';
}

std::int64_t count_chars(std::string_view text) {
  return std::ssize(text) - std::ranges::count_if(text, is_continuation);
}

std::size_t char_offset(std::string_view text, std::int64_t index) {
  std::size_t at = 0;
  for (; index > 0 && at < text.size(); --index) at += char_length(text[at]);
  return at;
}

std::size_t find(std::string_view text, std::string_view part, std::size_t from) {
  const void* found = memmem(text.data() + from, text.size() - from, part.data(), part.size());
  return found ? static_cast<const char*>(found) - text.data() : kNowhere;
}

std::string_view strip(std::string_view text, Side side, const Text* chars) {
  const auto is_stripped = [&](char32_t code) {
    if (!chars) return is_space(code);
    std::string bytes;
    append_char(bytes, code);
    spend(1 + chars->size() / kBytesPerStep);
    return find(chars->view(), bytes) != kNowhere;
  };
  while (side != Side::Right && !text.empty()) {
    std::size_t at = 0;
    if (!is_stripped(next_char(text, at))) break;
    text.remove_prefix(at);
  }
  while (side != Side::Left && !text.empty()) {
    std::size_t at = text.size();
    if (!is_stripped(previous_char(text, at))) break;
    text = text.substr(0, at);
  }
  return text;
}

Text strip(const Text& text, Side side, const Text* chars) {
  const std::string_view kept = strip(text.view(), side, chars);
  const std::size_t begin = kept.data() - text.view().data();
  return text.part(begin, begin + kept.size());
}

std::vector<Text> split(const Text& text, const Text* separator, std::int64_t limit, Side from) {
  // Places count from the side where the search starts.
  const auto oriented = [&](std::string_view bytes) {
    return from == Side::Left ? std::string(bytes) : std::string(bytes.rbegin(), bytes.rend());
  };
  if (separator && separator->size() == 0) reject("the separator is empty");
  const std::string haystack = separator ? oriented(text.view()) : "";
  const std::string needle = separator ? oriented(separator->view()) : "";
  const std::size_t size = text.size();
  std::vector<Text> parts;
  const auto add = [&](std::size_t begin, std::size_t end) {
    if (!separator && begin == end) return;
    parts.push_back(from == Side::Left ? text.part(begin, end)
                                       : text.part(size - end, size - begin));
  };
  std::size_t at = separator ? 0 : size - strip(text.view(), from).size();
  while (std::ssize(parts) != limit) {
    const std::size_t found = separator ? find(std::string_view(haystack), needle, at) : 0;
    const auto [begin, end] =
        separator ? std::pair(found, found + needle.size()) : find_space(text.view(), at, from);
    if (begin == kNowhere) break;
    add(at, begin);
    at = end;
  }
  add(at, size);
  if (from == Side::Right) std::ranges::reverse(parts);
  return parts;
}

std::vector<Text> split_lines(const Text& text, bool keep_ends) {
  constexpr std::u32string_view kEnds = U"\n\v\f\r\x1C\x1D\x1E\x85\u2028\u2029";
  std::vector<Text> lines;
  std::size_t begin = 0;
  for (std::size_t at = 0, end = 0; at < text.size(); end = at) {
    if (kEnds.find(next_char(text.view(), at)) == kNowhere) continue;
    if (text.view().substr(end, 2) == "\r\n") ++at;
    lines.push_back(text.part(begin, keep_ends ? at : end));
    begin = at;
  }
  if (begin < text.size()) lines.push_back(text.part(begin));
  return lines;
}

Text replace(const Text& text, const Text& old, const Text& with, std::int64_t limit) {
  Text out;
  std::size_t done = 0;
  for (std::size_t from = 0; limit != 0 && from <= text.size(); limit -= limit > 0) {
    const std::size_t found = find(text.view(), old.view(), from);
    if (found == kNowhere) break;
    spend(1);
    out.append(text, done, found);
    out.append(with);
    from = done = found + old.size();
    if (old.size() == 0) from += found < text.size() ? char_length(text.view()[found]) : 1;
  }
  out.append(text, done);
  return out;
}

Text escape_html(const Text& text) {
  constexpr std::string_view kEntities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
  Text out;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::size_t index = std::string_view("&<>'\"").find(text.view()[at]);
    out.append(index == kNowhere ? text.view().substr(at, 1) : kEntities[index], text.is_data(at));
  }
  return out;
}

Text change_case(const Text& text, Case to) {
  spend(text.size() / 4);  // the tables make it slower than a copy
  Text out;
  bool starts_word = to != Case::Lower;
  std::size_t context = 0;  // Jinja lowers the rest of each word by itself
  for (std::size_t at = 0, begin = 0; at < text.size(); begin = at) {
    const char32_t code = next_char(text.view(), at);
    std::string changed;
    if (starts_word) {
      append_upper(changed, code, to == Case::Capitalized || to == Case::Title);
      if (to == Case::JinjaTitle) context = at;
    } else {
      append_lower(changed, text.view().substr(context), begin - context);
    }
    out.append(changed, text.is_data(begin));
    starts_word = to == Case::Upper || (to == Case::Title && !is_cased(code)) ||
                  (to == Case::JinjaTitle &&
                   (is_space(code) || std::u32string_view(U"-({[<").find(code) != kNowhere));
  }
  return out;
}

}  // namespace plait::models::jinja
