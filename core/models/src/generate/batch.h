#pragma once

// The loop that generates, for one prompt or many.

#include "generate/model.h"

namespace plait::models {

struct Engine {
  const LoadedModel& model;
  ForwardPass& pass;
  /// As many prompts go at once. What a cache holds of its next prompt is not computed again.
  std::span<Cache> caches;
  const Context& context;
};

/// Some tokenizers drop the space that a text starts with.
enum class TextStart { Alone, AfterPrompt };

std::vector<Completion> run_batch(const Engine& engine, const std::vector<TokenIds>& prompts,
                                  const GenerateOptions& given, const TokenCallback& on_token,
                                  TextStart start);

/// It refers to `on_text`.
inline TokenCallback for_tokens(const TextCallback& on_text) {
  if (!on_text) return {};
  return [&](const NewToken& token) { return token.text.empty() || on_text(token.text); };
}

}  // namespace plait::models
