#include "template/lexer.h"

#include <utf8proc.h>

#include <charconv>

#include <plait/utf8.h>
#include "template/builtins.h"

namespace plait::models::jinja {
namespace {

/// Looking one up counts as one step.
constexpr std::size_t kMaxNameBytes = 256;

bool is_name_char(char c) {
  return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/// Every line ends in `\n`, except the last.
std::string normalize_lines(std::string_view source) {
  std::string text;
  for (std::size_t i = 0; i < source.size(); ++i) {
    if (source.substr(i, 2) != "\r\n") text += source[i] == '\r' ? '\n' : source[i];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source), rest_(source) { line_ = 1; }

  std::vector<Token> run() {
    while (!rest_.empty()) {
      std::size_t tag = 0;
      while (tag < rest_.size() && !is_among(rest_.substr(tag, 2), "{{ {% {#")) ++tag;
      read_data(tag);
      if (!rest_.empty()) read_tag();
    }
    tokens_.push_back({Token::Type::End, line_});
    return std::move(tokens_);
  }

 private:
  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  bool skip(std::string_view text) { return rest_.starts_with(text) && !take(text.size()).empty(); }
  void skip_space() { take(rest_.size() - strip(rest_, Side::Left).size()); }
  char peek(std::size_t at) const { return at < rest_.size() ? rest_[at] : '\0'; }

  void add(Token::Type type, std::string_view text, Value value = {}) {
    tokens_.push_back({type, line_, std::string(text), std::move(value)});
  }

  /// Up to the tag that begins after `size` bytes.
  void read_data(std::size_t size) {
    std::string_view data = rest_.substr(0, size);
    const std::size_t line_start = data.rfind('\n') + 1;
    const std::size_t at = source_.size() - rest_.size();
    if (peek(size + 2) == '-') {
      data = strip(data, Side::Right);
    } else if (size < rest_.size() && peek(size + 1) != '{' && peek(size + 2) != '+' &&
               (line_start > 0 || at == 0 || source_[at - 1] == '\n') &&
               strip(data.substr(line_start), Side::Left).empty()) {
      data = data.substr(0, line_start);
    }
    if (!data.empty()) add(Token::Type::Data, data, Value::string(data));
    take(size);
  }

  /// Takes the end of a tag, with the white space that it removes.
  bool skip_end(const std::string& end) {
    if (skip("-" + end)) {
      skip_space();
    } else if (!skip(end)) {
      return end != "}}" && skip("+" + end);
    } else if (end != "}}") {
      skip("\n");
    }
    return true;
  }

  /// Where the `%}` or its sign is, if a tag at `at` holds only `word`.
  std::size_t end_of_bare_tag(std::size_t at, std::string_view word) const {
    if (rest_.substr(at, 2) != "{%") return kNowhere;
    const bool has_sign = peek(at + 2) == '-' || peek(at + 2) == '+';
    std::string_view inside = strip(rest_.substr(at + 2 + has_sign), Side::Left);
    if (!inside.starts_with(word)) return kNowhere;
    inside = strip(inside.substr(word.size()), Side::Left);
    const bool ends = inside.starts_with("%}") || is_among(inside.substr(0, 3), "-%} +%}");
    return ends ? rest_.size() - inside.size() : kNowhere;
  }

  void read_raw() {
    if (!skip("%}")) skip_end("%}");  // `trim_blocks` spares this tag
    std::size_t tag = 0;
    while (end_of_bare_tag(tag, "endraw") == kNowhere) {
      if (++tag >= rest_.size()) malformed("a raw block has no end");
    }
    read_data(tag);
    take(end_of_bare_tag(0, "endraw"));
    skip_end("%}");
  }

  void read_tag() {
    if (const std::size_t end = end_of_bare_tag(0, "raw"); end != kNowhere) {
      take(end);
      return read_raw();
    }
    const std::string_view start = take(2);
    if (!skip("-")) skip("+");
    if (start == "{#") {
      if (rest_.find("#}") == kNowhere) malformed("a comment has no end");
      while (!skip_end("#}")) take(1);
      return;
    }
    const std::string end = start == "{{" ? "}}" : "%}";
    add(Token::Type::Symbol, start);
    // `}}` may also close two dicts.
    for (int braces = 0; skip_space(), braces > 0 || !skip_end(end);) {
      if (rest_.empty()) malformed("a tag has no ", end);
      braces += (rest_[0] == '{') - (rest_[0] == '}');
      read_token();
    }
    add(Token::Type::Symbol, end);
  }

  void read_token() {
    if (rest_[0] == '"' || rest_[0] == '\'') return read_string();
    if (is_digit(rest_[0])) return read_number();
    std::size_t size = 0;
    while (is_name_char(peek(size))) ++size;
    if (size > kMaxNameBytes)
      stop(ErrorCode::OutOfRange, "a name has over ", kMaxNameBytes, " bytes");
    if (size > 0) return add(Token::Type::Name, take(size));
    if (is_among(rest_.substr(0, 2), "** // == != <= >=")) return add(Token::Type::Symbol, take(2));
    if (char_length(rest_[0]) > 1) unsupported("a name that is not ASCII");
    if (std::string_view("+-*/%~[](){}<>=.:|,").find(rest_[0]) == kNowhere) {
      malformed("unexpected ", quote(take(1)));
    }
    add(Token::Type::Symbol, take(1));
  }

  void read_number() {
    std::size_t size = 0;
    const auto digits_after = [&](std::size_t gap) {
      if (!is_digit(peek(size + gap))) return;
      for (size += gap; is_digit(peek(size)) || (peek(size) == '_' && is_digit(peek(size + 1)));) {
        ++size;
      }
    };
    digits_after(0);
    if (tokens_.back().text != ".") {  // `a.0.1` has two indices
      if (peek(size) == '.') digits_after(1);
      if (peek(size) == 'e' || peek(size) == 'E') {
        digits_after(peek(size + 1) == '-' || peek(size + 1) == '+' ? 2 : 1);
      }
    }
    if (size == 1 && is_among(rest_.substr(0, 2), "0x 0X 0o 0O 0b 0B")) {
      unsupported("an integer that is not decimal");
    }
    const std::string_view text = take(size);
    const Value number = parse_number(text, false).value();
    if (number.is_integer() && number.is_true() && text[0] == '0') malformed("a leading zero");
    add(Token::Type::Literal, text, number);
  }

  void read_escape(std::string& text) {
    const std::size_t simple = std::string_view("\\'\"abfnrtv").find(peek(0));
    const std::size_t wide = std::string_view("xuU").find(peek(0));
    std::uint32_t code = 0;
    if (simple != kNowhere) {
      take(1);
      code = static_cast<unsigned char>("\\'\"\a\b\f\n\r\t\v"[simple]);
    } else if (wide != kNowhere) {
      const std::size_t count = std::size_t{2} << wide;
      const std::string_view hex = take(1 + count).substr(1);
      const char* end = std::from_chars(hex.data(), hex.data() + hex.size(), code, 16).ptr;
      if (hex.substr(0, end - hex.data()).size() != count) malformed("an escape lacks digits");
      if (code > 0x10FFFF || code >> 11 == 0x1B) unsupported("an escape of no character");
    } else if (peek(0) >= '0' && peek(0) <= '7') {
      const std::string_view octal = rest_.substr(0, 3);
      take(std::from_chars(octal.data(), octal.data() + octal.size(), code, 8).ptr - octal.data());
    } else if (peek(0) == 'N' || char_length(peek(0)) > 1) {
      unsupported("an escape of ", quote(take(char_length(peek(0)))));
    } else if (skip("\n")) {
      return;
    } else {
      code = '\\';
    }
    append_char(text, code);
  }

  void read_string() {
    const std::string_view from = rest_;
    const std::string_view mark = take(1);
    std::string text;
    while (!skip(mark)) {
      if (rest_.empty()) malformed("a string has no end");
      if (skip("\\")) {
        read_escape(text);
      } else {
        text += take(1);
      }
    }
    add(Token::Type::Literal, from.substr(0, from.size() - rest_.size()), Value::string(text));
  }

  std::string_view source_;
  std::string_view rest_;
  int& line_ = Budget::current().line;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> lex(std::string_view source) { return Lexer(normalize_lines(source)).run(); }

std::optional<Value> parse_number(std::string_view text, bool as_float) {
  std::string bare;
  for (std::size_t at = 0, begin = 0; at < text.size(); begin = at) {
    const char32_t code = next_char(text, at);
    if (code >= 0x80 && utf8proc_category(code) == UTF8PROC_CATEGORY_ND) {
      unsupported("a digit that is not ASCII");
    }
    const bool joins_digits = code == '_' && begin > 0 && is_digit(text[begin - 1]) &&
                              at < text.size() && is_digit(text[at]);
    const bool is_plus = code == '+' && begin == 0 && !text.starts_with("+-");
    if (!joins_digits && !is_plus) bare += text[begin];
  }
  const auto read = [&](auto& number) {
    const auto [end, error] = std::from_chars(bare.data(), bare.data() + bare.size(), number);
    if (end != bare.data() + bare.size() || bare.ends_with(')')) return false;  // as in `nan(1)`
    if (error == std::errc::result_out_of_range) unsupported(quote(text), ", beyond 64 bits,");
    return error == std::errc();
  };
  if (std::int64_t integer = 0; !as_float && read(integer)) return Value::integer(integer);
  if (double real = 0; read(real)) return Value::real(real);
  return std::nullopt;
}

}  // namespace plait::models::jinja
