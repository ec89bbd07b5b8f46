#include "generate/text_stream.h"

#include <algorithm>

namespace plait::models {

TextStream::TextStream(const Tokenizer& tokenizer, const GenerateOptions& options, TokenIds before)
    : stream_(tokenizer, {options.skip_special_tokens}), stops_(options.stop) {
  const auto is_skipped = [&](TokenId id) {
    return options.skip_special_tokens && tokenizer.is_special(id);
  };
  if (std::ranges::all_of(before, is_skipped)) return;
  // The prompt's own last tokens could be held back, and then come out as new text.
  for (const TokenId id : tokenizer.encode("a", {.add_special_tokens = false})) stream_.step(id);
}

void TextStream::append(std::string_view piece) {
  if (has_stopped_) return;
  text_ += piece;
  const auto begins_stop = [&](const std::string& stop) {
    return std::string_view(stop).starts_with(
        std::string_view(text_).substr(certain_, stop.size()));
  };
  std::size_t end = std::string::npos;
  for (const std::string& stop : stops_) end = std::min(end, text_.find(stop, certain_));
  if (end != std::string::npos) {
    has_stopped_ = true;
    text_.resize(certain_ = end);
  }
  while (certain_ < text_.size() && std::ranges::none_of(stops_, begins_stop)) ++certain_;
}

void TextStream::finish() {
  append(stream_.finish());
  certain_ = text_.size();
}

std::string_view TextStream::take_new() {
  const std::size_t first = std::exchange(taken_, certain_);
  return std::string_view(text_).substr(first, certain_ - first);
}

}  // namespace plait::models
