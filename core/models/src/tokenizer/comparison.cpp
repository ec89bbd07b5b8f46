#include "tokenizer/comparison.h"

#include <plait/message.h>

#include <algorithm>

#include "tokenizer/byte_alphabet.h"

namespace plait::models {
namespace {

/// Each three of the kinds of text that steps tell apart, in a row, and a long run of each.
std::vector<std::string> make_trials() {
  constexpr std::string_view kKinds[] = {
      "a",      "Z",      "7",      "2024",   " ",      "\n",     "\r",         "\t",
      "'s",     "'LL",    ".",      "/",      "_",      "$",      "\u00E9",     "\u0301",
      "\u00A0", "\u0663", "\u4E2D", "\u3042", "\uFB01", "\u3002", "\U0001F600", "\x01"};
  constexpr int kLongRun = 70;
  std::vector<std::string> trials;
  for (const std::string_view first : kKinds) {
    std::string run;
    for (int i = 0; i < kLongRun; ++i) trials.push_back(run += first);
    for (const std::string_view second : kKinds) {
      for (const std::string_view third : kKinds) trials.push_back(join_text(first, second, third));
    }
  }
  return trials;
}

void append_words(std::span<const PreTokenizer> steps, Piece piece, std::vector<std::string>& out) {
  if (steps.empty()) return out.push_back(std::string(piece.text));
  steps[0](piece, [&](Piece part) { append_words(steps.subspan(1), part, out); });
}

std::vector<std::string> words_of(const Pipeline& pipeline, std::string_view text) {
  std::vector<std::string> words;
  const std::string normalized = pipeline.normalize(text);
  if (!normalized.empty()) append_words(pipeline.pre_tokenizers, {normalized, true}, words);
  return words;
}

}  // namespace

bool split_alike(const Pipeline& a, const Pipeline& b) {
  return std::ranges::all_of(make_trials(), [&](const std::string& text) {
    return words_of(a, text) == words_of(b, text);
  });
}

std::string find_difference(const Pipeline& original, const Pipeline& other, std::int64_t rows,
                            bool is_byte_level) {
  if (!std::ranges::equal(original.single, other.single, {}, &InputPart::id, &InputPart::id)) {
    return "in the tokens that it adds around a text";
  }
  std::vector<std::string> trials = make_trials();
  for (TokenId id = 0; id < std::min<std::int64_t>(rows, original.size()); ++id) {
    const std::string_view token = original.token(id).value_or("");
    std::string text =
        is_byte_level ? from_byte_letters(token) : replace_all(token, literal("▁"), " ");
    if (!is_utf8(text)) continue;
    if (original.added.token(id)) trials.push_back(join_text("a", text, "a ", text, " a"));
    trials.push_back(std::move(text));
  }
  for (const std::string& text : trials) {
    if (original.encode(text, {}) != other.encode(text, {})) return "for " + quote(text);
  }
  return {};
}

}  // namespace plait::models
