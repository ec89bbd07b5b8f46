#pragma once

#include <plait/models/generation.h>

namespace plait::models {

/// From new tokens to the text that may be shown: whole characters, up to a stop string.
class TextStream {
 public:
  /// `options` must outlive it. A first space is kept if the tokens `before` have any text.
  TextStream(const Tokenizer& tokenizer, const GenerateOptions& options, TokenIds before);

  void add(TokenId id) { append(stream_.step(id)); }
  /// Nothing is held back from then on.
  void finish();
  bool has_stopped() const { return has_stopped_; }
  /// What has become certain since the last call.
  std::string_view take_new();
  std::string& text() { return text_; }

 private:
  void append(std::string_view piece);

  DecodeStream stream_;
  std::span<const std::string> stops_;
  std::string text_;
  std::size_t taken_ = 0, certain_ = 0;
  bool has_stopped_ = false;
};

}  // namespace plait::models
