#pragma once

// Classes of characters, as the tokenizers package draws them.

#include <string_view>

namespace plait::models {

bool is_space(char32_t code);
/// The number of bytes of white space at that end.
std::size_t leading_space(std::string_view text);
std::size_t trailing_space(std::string_view text);

bool is_number(char32_t code);
/// Letters, marks, digits and connectors: `\w`.
bool is_word_character(char32_t code);

/// The package's tables for the rest of this header, and for normal forms, are those of an old
/// Unicode. To them a later character is in no class, and has no other form.
bool is_too_new_for_forms(char32_t code);
/// Unicode's, and all of ASCII's symbols.
bool is_punctuation(char32_t code);
/// Control, format and private characters.
bool is_control(char32_t code);
bool is_mark(char32_t code);
bool is_nonspacing_mark(char32_t code);

}  // namespace plait::models
