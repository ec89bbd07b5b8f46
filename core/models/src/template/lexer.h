#pragma once

#include "template/value.h"

namespace plait::models::jinja {

struct Token {
  enum class Type {
    /// Text outside the tags.
    Data,
    /// A string or a number.
    Literal,
    Name,
    /// An operator, a bracket, or one of `{{`, `}}`, `{%` and `%}`.
    Symbol,
    End,
  };

  Type type;
  int line;
  /// As it was typed.
  std::string text = {};
  Value value = {};
};

/// Drops comments, and the white space that `-`, `trim_blocks` and `lstrip_blocks` remove. The last
/// token is an `End`.
std::vector<Token> lex(std::string_view source);

template <class... Parts>
[[noreturn]] void malformed(const Parts&... parts) {
  stop(ErrorCode::Parse, parts...);
}

}  // namespace plait::models::jinja
