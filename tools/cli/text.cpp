#include "tools/cli/text.h"

#include <plait/utf8.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <iostream>

namespace plait::cli {
namespace {

constexpr char32_t kReplacement = 0xfffd;

/// Takes one UTF-8 character off the front; or one byte, if that is not valid.
char32_t take_character(std::string_view& text) {
  std::size_t length = 0;
  const char32_t c = first_char_length(text) > 0 ? next_char(text, length) : kReplacement;
  text.remove_prefix(std::max<std::size_t>(length, 1));
  return c;
}

bool is_control(char32_t c) { return c < 0x20 || (c >= 0x7f && c < 0xa0); }

bool needs_escape(char32_t c) {
  const bool breaks_or_reorders = (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
  return is_control(c) || breaks_or_reorders || c == kReplacement;
}

std::string escape(std::string_view text, std::string_view backslashed) {
  std::string result;
  while (!text.empty()) {
    const std::string_view before = text;
    const char32_t c = take_character(text);
    if (c == '\n') {
      result += "\\n";
    } else if (needs_escape(c)) {
      char code[16];
      std::snprintf(code, sizeof code, "\\u%04x", static_cast<unsigned>(c));
      result += code;
    } else {
      if (backslashed.find(before[0]) != std::string_view::npos) result += '\\';
      result += before.substr(0, before.size() - text.size());
    }
  }
  return result;
}

}  // namespace

std::string printable(std::string_view text) { return escape(text, ""); }

std::string without_controls(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::string_view before = text;
    const char32_t c = take_character(text);
    if (!is_control(c) || c == '\t' || c == '\n')
      result += before.substr(0, before.size() - text.size());
  }
  return result;
}

std::string quote(std::string_view text) { return '"' + escape(text, "\"\\") + '"'; }

std::string format_count(std::int64_t count) {
  const std::string digits = std::to_string(count);
  std::string text;
  for (std::size_t i = 0; i < digits.size(); ++i) {
    if (i > 0 && (digits.size() - i) % 3 == 0) text += ',';
    text += digits[i];
  }
  return text;
}

std::string format_count(std::int64_t count, std::string_view noun) {
  return format_count(count).append(" ").append(noun).append(count == 1 ? "" : "s");
}

std::string format_bytes(double bytes) {
  constexpr const char* kUnits[] = {" B", " kB", " MB", " GB", " TB", " PB", " EB"};
  std::size_t unit = 0;
  for (; bytes >= 999.95 && unit + 1 < std::size(kUnits); ++unit) bytes /= 1000;
  return format_fixed(bytes, unit == 0 ? 0 : 1) + kUnits[unit];
}

std::optional<std::int64_t> parse_bytes(std::string_view text) {
  double size = 0;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), size);
  std::string unit;
  for (const char c : std::string_view(rest, text.end())) {
    if (c != ' ') unit += static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  }
  if (unit.ends_with('b')) unit.pop_back();
  if (!unit.empty()) {
    const std::size_t power = std::string_view("kmgt").find(unit[0]);
    if (power == std::string_view::npos || (unit.size() > 1 && unit.substr(1) != "i")) return {};
    size *= std::pow(unit.size() > 1 ? 1024 : 1000, power + 1);
  }
  if (error != std::errc() || !(size >= 0 && size < 0x1p63)) return {};
  return std::llround(size);
}

std::string format_fixed(double value, int decimals) {
  char text[64];
  std::snprintf(text, sizeof text, "%.*f", decimals, value);
  return text;
}

void print_table(const Table& rows, std::string_view alignment) {
  // One long cell pushes its own row out of line, instead of padding every other row to match.
  constexpr std::size_t kMaxWidth = 64;
  std::vector<std::size_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      if (row[i].size() <= kMaxWidth) widths[i] = std::max(widths[i], row[i].size());
    }
  }
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::size_t padding = widths[i] - std::min(widths[i], row[i].size());
      if (alignment[i] == 'r') line.append(padding, ' ');
      line += row[i];
      if (i + 1 < row.size()) line.append((alignment[i] == 'l' ? padding : 0) + 2, ' ');
    }
    std::cout << line << '\n';
  }
}

void print_message(std::string_view message) {
  std::cerr << std::string("plait: ").append(printable(message)).append("\n");
}

}  // namespace plait::cli
