#pragma once

// Text that remembers where each byte came from, and Python's algorithms on it.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace plait::models::jinja {

inline constexpr std::size_t kNowhere = std::string_view::npos;

/// Always UTF-8. Growing it spends steps, and stops at the limit of bytes.
class Text {
 public:
  Text() = default;
  explicit Text(std::string_view bytes, bool is_data = false) { append(bytes, is_data); }

  void append(std::string_view bytes, bool is_data = false);
  void append(const Text& other, std::size_t begin = 0, std::size_t end = kNowhere);
  Text part(std::size_t begin, std::size_t end = kNowhere) const;

  std::string_view view() const { return bytes_; }
  std::size_t size() const { return bytes_.size(); }
  /// Whether the byte is the caller's, and not the template's.
  bool is_data(std::size_t at) const { return is_data_[at] != 0; }

 private:
  void charge(std::size_t more) const;

  std::string bytes_;
  std::string is_data_;
};

bool is_space(char32_t code);
inline bool is_digit(char c) { return c >= '0' && c <= '9'; }

std::int64_t count_chars(std::string_view text);
/// Where the character of that index begins; the size, if there are too few.
std::size_t char_offset(std::string_view text, std::int64_t index);
/// In linear time, whatever the two hold.
std::size_t find(std::string_view text, std::string_view part, std::size_t from = 0);

enum class Side { Left, Right, Both };
/// Without the characters of `chars` at its ends; if that is null, without white space.
std::string_view strip(std::string_view text, Side side, const Text* chars = nullptr);
Text strip(const Text& text, Side side, const Text* chars);

/// At white space if `separator` is null. A negative `limit`, here and below, is none.
std::vector<Text> split(const Text& text, const Text* separator, std::int64_t limit, Side from);
std::vector<Text> split_lines(const Text& text, bool keep_ends);
Text replace(const Text& text, const Text& old, const Text& with, std::int64_t limit);
Text escape_html(const Text& text);

enum class Case {
  Lower,
  Upper,
  Capitalized,
  /// Python's `title`, where any character with no case ends a word.
  Title,
  /// Jinja's, where only spaces, hyphens and opening brackets do.
  JinjaTitle,
};
Text change_case(const Text& text, Case to);

}  // namespace plait::models::jinja
