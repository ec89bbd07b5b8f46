#pragma once

// The alphabet of byte-level vocabularies, where each byte is a printable character: itself if it
// is one in Latin-1, and otherwise the next free one from U+0100.

#include <array>
#include <cstdint>

#include <plait/utf8.h>

namespace plait::models {

struct ByteAlphabet {
  constexpr ByteAlphabet() {
    bytes.fill(-1);
    char16_t next_free = 0x100;
    for (char16_t byte = 0; byte < 0x100; ++byte) {
      const bool is_printable = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      letters[byte] = is_printable ? byte : next_free++;
      bytes[letters[byte]] = static_cast<std::int16_t>(byte);
    }
  }

  std::array<char16_t, 0x100> letters = {};
  std::array<std::int16_t, 0x144> bytes = {};
};

inline constexpr ByteAlphabet kByteAlphabet;

inline std::string to_byte_letters(std::string_view bytes) {
  std::string text;
  for (const unsigned char byte : bytes) append_char(text, kByteAlphabet.letters[byte]);
  return text;
}

/// Text with a character from outside the alphabet, as an added token may have, stands for itself.
inline std::string from_byte_letters(std::string_view text) {
  std::string bytes;
  for (std::size_t at = 0; at < text.size();) {
    const char32_t code = next_char(text, at);
    if (code >= kByteAlphabet.bytes.size() || kByteAlphabet.bytes[code] < 0) {
      return std::string(text);
    }
    bytes += static_cast<char>(kByteAlphabet.bytes[code]);
  }
  return bytes;
}

}  // namespace plait::models
