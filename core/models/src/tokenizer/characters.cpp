#include "tokenizer/characters.h"

#include <utf8proc.h>

#include <algorithm>
#include <span>

#include <plait/utf8.h>

namespace plait::models {
namespace {

struct Range {
  char32_t first;
  char32_t last;
};

// These cover the marks, punctuation and format characters that came after Unicode 8, and the marks
// and characters with other forms that came after Unicode 9. Other characters in them do not
// matter.
constexpr Range kAfterUnicode8[] = {
    {0x61D, 0x61D},     {0x7FD, 0x7FD},     {0x890, 0x8E2},     {0x9FD, 0x9FE},
    {0xA76, 0xA76},     {0xAFA, 0xAFF},     {0xB55, 0xB55},     {0xC04, 0xC3C},
    {0xC77, 0xC77},     {0xC84, 0xC84},     {0xD00, 0xD00},     {0xD3B, 0xD3C},
    {0xD81, 0xD81},     {0xEBA, 0xEBA},     {0xECE, 0xECE},     {0x180F, 0x1886},
    {0x1ABF, 0x1ACE},   {0x1B7D, 0x1B7E},   {0x1DF6, 0x1DFB},   {0x2E43, 0x2E5D},
    {0xA82C, 0xA82C},   {0xA8C5, 0xA8C5},   {0xA8FF, 0xA8FF},   {0xA9BD, 0xA9BD},
    {0x10D24, 0x10F89}, {0x11070, 0x11074}, {0x110C2, 0x110CD}, {0x111C9, 0x111C9},
    {0x111CF, 0x111CF}, {0x1123E, 0x11241}, {0x1133B, 0x1133B}, {0x11438, 0x1145E},
    {0x11660, 0x1166C}, {0x116B9, 0x116B9}, {0x1182F, 0x11FFF}, {0x12FF1, 0x13455},
    {0x16E97, 0x16F4F}, {0x16FE2, 0x16FE4}, {0x1CF00, 0x1CF46}, {0x1E000, 0x1E4EF},
    {0x1E944, 0x1E95F}};
constexpr Range kAfterUnicode9[] = {
    {0x7FD, 0x7FD},     {0x898, 0x8D3},     {0x9FE, 0x9FE},     {0xAFA, 0xAFF},
    {0xB55, 0xB55},     {0xC04, 0xC3C},     {0xCF3, 0xD00},     {0xD3B, 0xD3C},
    {0xD81, 0xD81},     {0xEBA, 0xEBA},     {0xECE, 0xECE},     {0x1715, 0x1715},
    {0x180F, 0x180F},   {0x1ABF, 0x1ACE},   {0x1CF7, 0x1CF7},   {0x1DF6, 0x1DFA},
    {0x32FF, 0x32FF},   {0xA7F2, 0xA7F4},   {0xA82C, 0xA82C},   {0xA8FF, 0xA8FF},
    {0xAB69, 0xAB69},   {0x10781, 0x107BA}, {0x10D24, 0x10F85}, {0x11070, 0x11074},
    {0x110C2, 0x110C2}, {0x11145, 0x11146}, {0x111C9, 0x111C9}, {0x111CE, 0x111CF},
    {0x11241, 0x11241}, {0x1133B, 0x1133B}, {0x1145E, 0x1145E}, {0x1182C, 0x11A99},
    {0x11D31, 0x13455}, {0x16F4F, 0x16F4F}, {0x16F7F, 0x16F87}, {0x16FE4, 0x16FF1},
    {0x1CF00, 0x1CF46}, {0x1E030, 0x1E4EF}, {0x1F16C, 0x1F16C}, {0x1FBF0, 0x1FBF9}};

bool is_in(char32_t code, std::span<const Range> ranges) {
  if (code < ranges[0].first) return false;
  const auto found = std::ranges::lower_bound(ranges, code, {}, &Range::last);
  return found != ranges.end() && found->first <= code;
}

bool is_in(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return category >= first && category <= last;
}

bool is_between(char32_t code, char32_t first, char32_t last) {
  return code >= first && code <= last;
}

}  // namespace

bool is_space(char32_t code) {
  if (code <= 0x85) return code == ' ' || is_between(code, '\t', '\r') || code == 0x85;
  return is_in(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

std::size_t leading_space(std::string_view text) {
  std::size_t end = 0;
  for (std::size_t at = 0; at < text.size() && is_space(next_char(text, at));) end = at;
  return end;
}

std::size_t trailing_space(std::string_view text) {
  std::size_t begin = text.size();
  for (std::size_t at = begin; at > 0 && is_space(previous_char(text, at));) begin = at;
  return text.size() - begin;
}

bool is_number(char32_t code) {
  if (code < 0x80) return is_between(code, '0', '9');
  return is_in(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool is_word_character(char32_t code) {
  const bool is_enclosed_letter =
      is_between(code, 0x24B6, 0x24E9) || is_between(code, 0x1F130, 0x1F149) ||
      is_between(code, 0x1F150, 0x1F169) || is_between(code, 0x1F170, 0x1F189);
  return is_in(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NL) ||
         is_in(code, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PC) ||
         is_between(code, 0x200C, 0x200D) || is_enclosed_letter;
}

bool is_too_new_for_forms(char32_t code) { return is_in(code, kAfterUnicode9); }

bool is_punctuation(char32_t code) {
  if (code < 0x80) {
    return is_between(code, '!', '~') && !is_between(code | 0x20, 'a', 'z') && !is_number(code);
  }
  if (code == 0x166D || code == 0x111C9) return true;  // they have changed class since
  return is_in(code, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO) && !is_in(code, kAfterUnicode8);
}

bool is_control(char32_t code) {
  return is_in(code, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO) && !is_in(code, kAfterUnicode8);
}

bool is_mark(char32_t code) {
  if (is_between(code, 0x1CF2, 0x1CF3)) return true;
  return is_in(code, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME) && !is_in(code, kAfterUnicode9);
}

bool is_nonspacing_mark(char32_t code) {
  if (code == 0x1734) return true;
  return is_in(code, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_MN) && !is_in(code, kAfterUnicode8);
}

}  // namespace plait::models
