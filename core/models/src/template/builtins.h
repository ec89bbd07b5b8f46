#pragma once

// What a template can call by name.

#include <algorithm>
#include <deque>
#include <span>

#include "template/value.h"

namespace plait::models::jinja {

/// A filter, a test or a method.
struct Builtin {
  /// Its spellings, with spaces between them.
  std::string_view names;
  Value (*call)(const Value& self, Arguments& arguments);

  Value operator()(const Value& self, Arguments arguments) const {
    return arguments.pass_to([&](Arguments& given) { return call(self, given); });
  }
};

/// Whether `word` is one of `words`, which have spaces between them.
inline bool is_among(std::string_view word, std::string_view words) {
  for (std::size_t at = 0, end = 0; at < words.size(); at = end + 1) {
    end = std::min(words.find(' ', at), words.size());
    if (words.substr(at, end - at) == word) return true;
  }
  return false;
}

inline const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  const auto found =
      std::ranges::find_if(table, [&](const Builtin& row) { return is_among(name, row.names); });
  return found == table.end() ? nullptr : &*found;
}

// These two throw if there is none of that name.
const Builtin& filter_named(std::string_view name);
const Builtin& test_named(std::string_view name);

/// Bound to `self`. Empty if Python has no attribute of that name either.
std::optional<Value> find_method(const Value& self, std::string_view name);
/// `range`, `namespace` and the like. A new namespace's members go into `namespaces`.
std::optional<Value> find_global(std::string_view name, std::deque<Values>& namespaces);

/// Empty unless all of `text` is a number by Python's `float`, or if it has only digits, by `int`.
std::optional<Value> parse_number(std::string_view text, bool as_float);

}  // namespace plait::models::jinja
