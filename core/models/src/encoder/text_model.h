#pragma once

// What an embedder, a reranker and a classifier all are: a tokenizer, an encoder and a head.

#include <plait/models/tokenizer.h>

#include "encoder/encoder.h"
#include "encoder/head.h"

namespace plait::models {

/// How a text becomes an input.
struct TextSettings {
  /// Empty if `load_tokenizer` gives none.
  std::optional<Tokenizer> tokenizer = {};
  /// Why it is empty.
  std::string no_tokenizer = {};
  std::int64_t max_length = 0;
  bool lowers_case = false;
  /// Whether the second text of a pair is told from the first.
  bool has_type_ids = false;
  std::map<std::string, std::string> prompts = {};
  std::string default_prompt = {};
};

class TextModel {
 public:
  enum class Kind { Embedder, Reranker, Classifier };

  /// Refuses a model of another kind.
  static std::shared_ptr<const TextModel> load(Kind kind, const std::filesystem::path& folder,
                                               const LoadOptions& options, const Context& context);

  /// Throws if the model has no tokenizer.
  void check_takes_text(const char* operation) const;
  /// A text or a pair, with `prompt` in front, cut to the longest input.
  EncodedPair encode(std::string_view prompt, std::string_view first,
                     std::optional<std::string_view> second = {}) const;
  /// How many of an input's first tokens pooling leaves out, if it begins with `prompt`.
  std::int64_t skipped_for(std::string_view prompt) const;

  /// float32 [count, the head's width] on the CPU. `input` is called on this thread, for each index
  /// in turn, and only a bounded number of its results are held at once.
  Tensor run(const char* operation, std::size_t count,
             const std::function<EncodedPair(std::size_t)>& input, const Context& given,
             std::int64_t skipped = 0) const;

  TextSettings text;
  Encoder encoder;
  Head head;
  std::vector<std::string> labels;
};

}  // namespace plait::models
