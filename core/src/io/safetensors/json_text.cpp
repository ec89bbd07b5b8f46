#include "core/src/io/safetensors/json_text.h"

#include <plait/utf8.h>

#include <charconv>
#include <limits>

namespace plait::detail {
namespace {

// The characters that have an escape of one letter, and those letters.
constexpr std::string_view kEscaped = "\"\\\b\f\n\r\t/";
constexpr std::string_view kLetters = "\"\\bfnrt/";

bool is_space(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_surrogate(std::uint32_t c) { return c >= 0xd800 && c < 0xe000; }

/// How many bytes at the start of `text` stand for themselves in a string.
std::size_t literal_length(std::string_view text) {
  std::size_t end = 0;
  while (end < text.size()) {
    const auto c = static_cast<unsigned char>(text[end]);
    if (c < 0x20 || c == '"' || c == '\\') break;
    const std::size_t length = c < 0x80 ? 1 : first_char_length(text.substr(end));
    if (length == 0) break;
    end += length;
  }
  return end;
}

}  // namespace

char JsonReader::peek() {
  while (is_space(current())) ++at_;
  return current();
}

bool JsonReader::accept(char c) {
  if (current() != c) return false;
  ++at_;
  return true;
}

bool JsonReader::accept(std::string_view word) {
  if (!json_.substr(at_).starts_with(word)) return false;
  at_ += word.size();
  return true;
}

void JsonReader::expect(char c) {
  if (peek() != c) refuse();
  ++at_;
}

bool JsonReader::open(char opening, char closing) {
  expect(opening);
  peek();
  return !accept(closing);
}

bool JsonReader::next(char closing) {
  peek();
  if (accept(',')) return true;
  expect(closing);
  return false;
}

std::uint32_t JsonReader::code_unit() {
  const std::string_view hex = json_.substr(at_, 4);
  std::uint32_t unit = 0;
  if (std::from_chars(hex.data(), hex.data() + hex.size(), unit, 16).ptr - hex.data() != 4)
    refuse();
  at_ += 4;
  return unit;
}

void JsonReader::escape(std::string& out) {
  if (!accept('\\')) refuse();
  if (!accept('u')) {
    const std::size_t letter = kLetters.find(current());
    if (letter == std::string_view::npos) refuse();
    out += kEscaped[letter];
    ++at_;
    return;
  }
  std::uint32_t c = code_unit();
  if (is_surrogate(c)) {
    const std::uint32_t low = c < 0xdc00 && accept("\\u") ? code_unit() : 0;
    if (low < 0xdc00 || !is_surrogate(low)) refuse();
    c = 0x10000 + ((c - 0xd800) << 10) + (low - 0xdc00);
  }
  append_char(out, c);
}

std::string JsonReader::string() {
  expect('"');
  for (std::string out;; escape(out)) {
    const std::size_t length = literal_length(json_.substr(at_));
    out += json_.substr(at_, length);
    at_ += length;
    if (accept('"')) return out;
  }
}

void JsonReader::digits() {
  if (!is_digit(current())) refuse();
  while (is_digit(current())) ++at_;
}

void JsonReader::number() {
  const std::size_t start = at_;
  accept('-');
  if (!accept('0')) digits();
  if (accept('.')) digits();
  bool may_be_huge = at_ - start > std::numeric_limits<double>::max_exponent10;
  if (accept('e') || accept('E')) {
    if (!accept('-')) {
      accept('+');
      may_be_huge = true;
    }
    digits();
  }
  double value = 0;
  if (may_be_huge && std::from_chars(&json_[start], json_.data() + at_, value).ec != std::errc()) {
    throw MalformedJson{start, true};
  }
}

std::optional<std::int64_t> JsonReader::whole_number() {
  const bool is_number = is_digit(peek());
  const char* start = json_.data() + at_;
  skip();
  const char* end = json_.data() + at_;
  std::int64_t value = 0;
  const auto [stop, error] = std::from_chars(start, end, value);
  return is_number && stop == end && error == std::errc() ? std::optional(value) : std::nullopt;
}

void JsonReader::skip() {
  const char first = peek();
  if (first == '-' || is_digit(first)) return number();
  if (first == '{') return object([&](const std::string& /*key*/) { skip(); });
  if (first == '[') return array([&] { skip(); });
  if (first == '"') return void(string());
  if (!accept("null") && !accept("true") && !accept("false")) refuse();
}

std::string JsonReader::text() {
  JsonReader tokens = *this;
  skip();
  std::string out;
  for (char first = tokens.peek(); tokens.at_ < at_; first = tokens.peek()) {
    const std::size_t start = tokens.at_;
    if (first == '"') {
      tokens.skip();
    } else {
      ++tokens.at_;
    }
    out += json_.substr(start, tokens.at_ - start);
  }
  return out;
}

void JsonReader::finish() {
  peek();
  if (at_ < json_.size()) refuse();
}

std::string to_json_string(std::string_view text) {
  std::string out = "\"";
  while (true) {
    const std::size_t length = literal_length(text);
    out += text.substr(0, length);
    if (length == text.size()) return out += '"';
    const auto c = static_cast<unsigned char>(text[length]);
    if (c >= 0x80) return {};
    if (const std::size_t letter = kEscaped.find(text[length]); letter != std::string_view::npos) {
      out += {'\\', kLetters[letter]};
    } else {
      constexpr std::string_view kHex = "0123456789abcdef";
      out += {'\\', 'u', '0', '0', kHex[c >> 4], kHex[c & 15]};
    }
    text.remove_prefix(length + 1);
  }
}

}  // namespace plait::detail
