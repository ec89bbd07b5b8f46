#pragma once

// From texts to vectors, as the sentence-transformers package does it.

#include <plait/attributes.h>
#include <plait/context.h>
#include <plait/models/load_options.h>
#include <plait/models/texts.h>
#include <plait/models/tokenizer.h>
#include <plait/tensor.h>

namespace plait::models {

class TextModel;

struct EmbedOptions {
  /// Goes in front of each text. With neither of these two, the model's default prompt does.
  std::optional<std::string> prompt = {};
  /// A key of `Embedder::prompts`.
  std::optional<std::string> prompt_name = {};
  /// Scales each vector to length 1, even if the model has no step that does.
  bool normalize = false;
};

/// Immutable. Copies share the weights, and any number of threads may use one.
class PLAIT_API Embedder {
 public:
  /// From a folder that sentence-transformers saved; one that transformers saved gives the mean of
  /// the tokens' states. Throws `ErrorCode::Io` if a file cannot be read, `Parse` if it is damaged,
  /// `Unsupported` if it asks for what plait lacks, and `InvalidArgument` for a cross-encoder.
  static Embedder load(const std::filesystem::path& path, const LoadOptions& options = {},
                       const Context& context = {});

  /// float32 [texts, dimension], on the CPU. Each text is cut to `max_length` tokens.
  Tensor embed(const Texts& texts, const EmbedOptions& options = {},
               const Context& context = {}) const;
  /// Each list is a whole input, with its special tokens: it gets no prompt, and is never cut.
  Tensor embed_ids(const std::vector<std::vector<TokenId>>& ids, const EmbedOptions& options = {},
                   const Context& context = {}) const;

  std::int64_t dimension() const;
  std::int64_t max_length() const;
  /// By name, such as `query`.
  const std::map<std::string, std::string>& prompts() const;
  /// Empty if the model takes only ids.
  const std::optional<Tokenizer>& tokenizer() const;

 private:
  explicit Embedder(std::shared_ptr<const TextModel> model) : model_(std::move(model)) {}

  std::shared_ptr<const TextModel> model_;
};

}  // namespace plait::models
