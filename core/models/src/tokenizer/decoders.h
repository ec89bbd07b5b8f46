#pragma once

// The steps from tokens back to text. They take one token at a time, so that decoding a list and
// decoding a stream are one thing.

#include <memory>
#include <vector>

#include "tokenizer/pattern.h"

namespace plait::models {

using TakeToken = std::function<void(std::string_view token)>;

/// Takes a token, or none at the end of a text, and passes on what no later token can change. It
/// keeps its state within itself, so each text gets a copy.
using DecodingStep =
    std::function<void(std::optional<std::string_view> token, const TakeToken& next)>;

/// Adding a step makes it the last.
class Decoders {
 public:
  void add_spaces_between();
  void add_byte_level();
  void add_byte_fallback();
  void add_word_piece(std::string_view prefix, bool cleans_up);
  void add_metaspace(std::string_view space, bool drops_first);
  void add_word_suffix(std::string_view suffix);
  void add_replace(Pattern pattern, std::string_view replacement, bool is_one_character);
  void add_strip(std::string_view character, std::size_t at_start, std::size_t at_end);
  void add_fuse() { is_fused_ = true; }

  const std::vector<DecodingStep>& steps() const { return steps_; }

 private:
  /// For a step that needs whole tokens.
  void add(DecodingStep step);

  std::vector<DecodingStep> steps_;
  /// What the last step passes on are parts of one token, the whole text.
  bool is_fused_ = false;
};

}  // namespace plait::models
