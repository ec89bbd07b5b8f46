#pragma once

// A description as GGUF's keys: the inverse of `describe_gguf`, kept to what llama.cpp honours.

#include <plait/io/gguf_value.h>

#include "decoder/description.h"

namespace plait::models {

/// plait's own, for a model whose `context_length` is only its window.
inline constexpr const char* kWholeContextKey = "plait.context_length";

/// What llama.cpp takes for granted. One layer in each `period` has no window; 0 leaves out none.
double gguf_attention_scale(const DecoderDescription& model);
std::int64_t usual_gguf_period(const Family& family);
std::vector<bool> gguf_sliding_layers(const DecoderDescription& model, std::int64_t period);

struct GgufForm {
  io::GgufMetadata metadata = {};
  /// The rope's tensors, by name.
  std::map<std::string, std::vector<float>> divisors = {};
  /// llama.cpp fixes the scale of attention, so each layer's queries are multiplied by these.
  std::vector<double> query_factors = {};
  /// How far llama.cpp gives the model's results: it has windows only in Gemma.
  std::int64_t context = 0;
};

/// For use within `reading`. Refuses what llama.cpp cannot express.
GgufForm gguf_form(const DecoderDescription& model);

}  // namespace plait::models
