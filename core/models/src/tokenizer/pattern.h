#pragma once

// What text is split at, or has replaced.

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include <plait/utf8.h>

namespace plait::models {

struct Match {
  std::size_t begin = 0;
  std::size_t end = 0;
};

/// Finds the first match that begins at `from` or later.
using Pattern = std::function<std::optional<Match>(std::string_view text, std::size_t from)>;

/// An expression in Oniguruma's syntax, which tokenizer.json uses.
Pattern regex(std::string_view expression);

inline Pattern literal(std::string_view wanted) {
  return [wanted = std::string(wanted)](std::string_view text, std::size_t from) {
    const std::size_t at = text.find(wanted, from);
    return at == std::string_view::npos ? std::optional<Match>() : Match{at, at + wanted.size()};
  };
}

/// Each character for which `is_wanted` holds.
template <class Predicate>
Pattern character(Predicate is_wanted) {
  return [is_wanted](std::string_view text, std::size_t from) -> std::optional<Match> {
    for (std::size_t end = from; from < text.size(); from = end) {
      if (is_wanted(next_char(text, end))) return Match{from, end};
    }
    return std::nullopt;
  };
}

/// Calls `visit(part, is_match)` for the matches and the text between them, in order.
template <class Visit>
void for_each_part(const Pattern& pattern, std::string_view text, const Visit& visit) {
  if (text.empty()) return;
  std::size_t done = 0;
  for (std::size_t from = 0; from <= text.size();) {
    const std::optional<Match> match = pattern(text, from);
    if (!match) break;
    const auto [begin, end] = *match;
    if (end > done || from == 0) {  // an empty match does not count at the end of another
      if (begin > done) visit(text.substr(done, begin - done), false);
      visit(text.substr(begin, end - begin), true);
    }
    from = done = end;
    if (begin == end) from += end < text.size() ? char_length(text[end]) : 1;
  }
  if (done < text.size()) visit(text.substr(done), false);
}

inline std::string replace_all(std::string_view text, const Pattern& pattern,
                               std::string_view replacement) {
  std::string result;
  for_each_part(pattern, text, [&](std::string_view part, bool is_match) {
    result += is_match ? replacement : part;
  });
  return result;
}

}  // namespace plait::models
