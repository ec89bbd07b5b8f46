#pragma once

// The syntax of JSON (RFC 8259), read in place. A header may take 100 MB, on which nlohmann-json
// spends seconds, and over ten if it then has to quote white space in its message.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace plait::detail {

/// What `JsonReader` throws.
struct MalformedJson {
  /// Of the first byte that cannot be read.
  std::size_t position;
  bool is_huge_number = false;
};

/// Takes values off the front of a text. It recurses, so `find_excess` must have passed the text.
class JsonReader {
 public:
  explicit JsonReader(std::string_view json) : json_(json) {}

  /// The first character of the next token; NUL at the end.
  char peek();

  /// Calls `read_value(key)` for each member, which must take the value.
  template <class ReadValue>
  void object(const ReadValue& read_value) {
    for (bool more = open('{', '}'); more; more = next('}')) {
      std::string key = string();
      expect(':');
      read_value(key);
    }
  }

  template <class ReadValue>
  void array(const ReadValue& read_value) {
    for (bool more = open('[', ']'); more; more = next(']')) read_value();
  }

  std::string string();
  /// Takes any value; empty unless it is a whole number from 0 to 2^63 - 1.
  std::optional<std::int64_t> whole_number();
  /// Takes any value, and gives its text without the white space between tokens.
  std::string text();
  void skip();
  /// Throws unless only white space is left.
  void finish();

 private:
  [[noreturn]] void refuse() const { throw MalformedJson{at_}; }
  char current() const { return at_ < json_.size() ? json_[at_] : '\0'; }
  bool accept(char c);
  bool accept(std::string_view word);
  void expect(char c);
  /// These two say whether an item follows.
  bool open(char opening, char closing);
  bool next(char closing);
  void digits();
  void number();
  void escape(std::string& out);
  std::uint32_t code_unit();

  std::string_view json_;
  std::size_t at_ = 0;
};

/// `text` in double quotes, with the escapes that the reference implementation writes. Empty if it
/// is not UTF-8.
std::string to_json_string(std::string_view text);

}  // namespace plait::detail
