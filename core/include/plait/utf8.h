#pragma once

// Reading and writing UTF-8, for libraries built on plait. plait.h does not include this header.

#include <plait/attributes.h>

#include <cstddef>
#include <string>
#include <string_view>

namespace plait {

inline constexpr std::string_view kReplacementCharacter = "\xEF\xBF\xBD";

inline bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

/// The number of bytes of the character that begins with `lead`, in valid text.
inline std::size_t char_length(char lead) {
  const auto byte = static_cast<unsigned char>(lead);
  return byte < 0xC0 ? 1 : byte < 0xE0 ? 2 : byte < 0xF0 ? 3 : 4;
}

/// The character at `at` in valid text. Moves `at` past it.
inline char32_t next_char(std::string_view text, std::size_t& at) {
  const std::size_t length = char_length(text[at]);
  char32_t code = static_cast<unsigned char>(text[at++]);
  if (length == 1) return code;
  code &= 0x7FU >> length;
  for (std::size_t i = 1; i < length; ++i) code = code << 6 | (text[at++] & 0x3F);
  return code;
}

/// The character that ends at `at` in valid text. Moves `at` to its start.
inline char32_t previous_char(std::string_view text, std::size_t& at) {
  while (is_continuation(text[--at])) {
  }
  std::size_t start = at;
  return next_char(text, start);
}

inline void append_char(std::string& text, char32_t code) {
  if (code < 0x80) return text.push_back(static_cast<char>(code));
  int more = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text.push_back(static_cast<char>(0xFF80 >> more | code >> 6 * more));
  while (more-- > 0) text.push_back(static_cast<char>(0x80 | (code >> 6 * more & 0x3F)));
}

/// The first place where some bytes are not UTF-8.
struct Utf8Fault {
  /// The size of the bytes if there is no fault.
  std::size_t at = 0;
  /// How many bytes one U+FFFD stands for, by Unicode's rule of maximal subparts.
  std::size_t length = 0;
  /// The bytes end inside a character, which more of them could complete.
  bool is_cut_short = false;
};

PLAIT_API Utf8Fault find_utf8_fault(std::string_view bytes);

inline bool is_utf8(std::string_view bytes) { return find_utf8_fault(bytes).at == bytes.size(); }

/// The number of bytes of the first character of some bytes; 0 if they do not begin with one.
inline std::size_t first_char_length(std::string_view bytes) {
  return bytes.empty() ? 0 : find_utf8_fault(bytes.substr(0, char_length(bytes[0]))).at;
}

}  // namespace plait
