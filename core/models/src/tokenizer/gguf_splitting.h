#pragma once

// What the names in a GGUF file's `tokenizer.ggml.pre` stand for: each is the way that some
// family's own tokenizer.json splits text for byte-level BPE.

#include "tokenizer/pipeline.h"

namespace plait::models {

struct GgufSplitting {
  void add_to(Pipeline& pipeline) const;

  /// With spaces between them.
  std::string_view names;
  /// Applied in turn. Their matches are words.
  std::vector<std::string> patterns = {};
  /// GPT-2's pattern comes after them.
  bool ends_as_gpt2 = false;
  bool composes = false;
  /// A word that is a token stays whole, and a text begins with BOS unless the file says otherwise.
  bool is_like_llama3 = false;
  bool is_roberta = false;
};

std::vector<GgufSplitting> gguf_splittings();
/// Throws for a name that it does not know.
GgufSplitting gguf_splitting(const std::string& name);

}  // namespace plait::models
