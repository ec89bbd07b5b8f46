#pragma once

// How well texts answer a query, by a cross-encoder.

#include <plait/attributes.h>
#include <plait/context.h>
#include <plait/models/load_options.h>
#include <plait/models/texts.h>
#include <plait/models/tokenizer.h>
#include <plait/tensor.h>

namespace plait::models {

class TextModel;

/// Immutable. Copies share the weights, and any number of threads may use one.
class PLAIT_API Reranker {
 public:
  /// From the folder of a cross-encoder with one label. It throws as `Embedder::load` does;
  /// `ErrorCode::InvalidArgument` is for a model of another kind.
  static Reranker load(const std::filesystem::path& path, const LoadOptions& options = {},
                       const Context& context = {});

  /// Raw logits, float32 [texts], on the CPU: the larger, the better. Each pair is cut to
  /// `max_length` tokens, the longer of the two first.
  Tensor score(std::string_view query, const Texts& texts, const Context& context = {}) const;
  /// Each is a whole input, as from `Tokenizer::encode_pair`, and is never cut.
  Tensor score_ids(const std::vector<EncodedPair>& inputs, const Context& context = {}) const;

  std::int64_t max_length() const;
  /// Empty if the model takes only ids.
  const std::optional<Tokenizer>& tokenizer() const;

 private:
  explicit Reranker(std::shared_ptr<const TextModel> model) : model_(std::move(model)) {}

  std::shared_ptr<const TextModel> model_;
};

}  // namespace plait::models
