#pragma once

// From texts, or pairs of them, to a score for each label.

#include <plait/attributes.h>
#include <plait/context.h>
#include <plait/models/load_options.h>
#include <plait/models/texts.h>
#include <plait/models/tokenizer.h>
#include <plait/tensor.h>

namespace plait::models {

class TextModel;

/// Immutable. Copies share the weights, and any number of threads may use one.
class PLAIT_API Classifier {
 public:
  /// From the folder of a `..ForSequenceClassification` model or a cross-encoder. It throws as
  /// `Embedder::load` does; `ErrorCode::InvalidArgument` is for a model that gives no scores.
  static Classifier load(const std::filesystem::path& path, const LoadOptions& options = {},
                         const Context& context = {});

  /// Raw logits, float32 [texts, labels], on the CPU. Each input is cut to `max_length` tokens.
  Tensor classify(const Texts& texts, const Context& context = {}) const;
  /// The two lists are equally long.
  Tensor classify_pairs(const Texts& firsts, const Texts& seconds,
                        const Context& context = {}) const;
  /// Each is a whole input, with its special tokens, and is never cut. No `type_ids` means zeros.
  Tensor classify_ids(const std::vector<EncodedPair>& inputs, const Context& context = {}) const;

  /// One for each column.
  const std::vector<std::string>& labels() const;
  std::int64_t max_length() const;
  /// Empty if the model takes only ids.
  const std::optional<Tokenizer>& tokenizer() const;

 private:
  explicit Classifier(std::shared_ptr<const TextModel> model) : model_(std::move(model)) {}

  std::shared_ptr<const TextModel> model_;
};

}  // namespace plait::models
