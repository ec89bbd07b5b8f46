#pragma once

// What tells one encoder from another: its sizes, and the names of its weights.

#include "layers.h"

namespace plait::models {

/// Those of a layer follow `layer` and its number.
struct EncoderNames {
  /// In front of the others, if the model was saved with a head.
  std::string body;
  std::string layer = "encoder.layer.";
  std::string query = "attention.self.query";
  std::string key = "attention.self.key";
  std::string value = "attention.self.value";
  std::string attention_output = "attention.output.dense";
  std::string attention_norm = "attention.output.LayerNorm";
  std::string up = "intermediate.dense";
  std::string down = "output.dense";
  std::string output_norm = "output.LayerNorm";
  /// The two layers from the first token's state to a classifier's logits.
  std::string pooler = "classifier.dense";
  std::string classifier = "classifier.out_proj";
  std::string pooler_activation = "Tanh";
};

struct EncoderDescription {
  /// How many tokens an input may have.
  std::int64_t most_tokens() const { return positions - (padding_id ? *padding_id + 1 : 0); }

  std::int64_t vocabulary = 0, positions = 0, token_types = 0;
  std::int64_t layers = 0, width = 0, inner = 0, heads = 0;
  nn::Activation activation = nn::Activation::Gelu;
  double eps = 1e-12;
  /// If set, it is the position of that token, and the other tokens' positions follow it.
  std::optional<std::int64_t> padding_id = {};
  /// Whether attention has a bias for each distance between two tokens.
  bool has_relative_bias = false;
  EncoderNames names = {};
};

/// From config.json.
EncoderDescription describe_encoder(const Settings& config);

}  // namespace plait::models
