#pragma once

// All that a `LanguageModel` holds.

#include <plait/models/language_model.h>

#include "decoder/decoder.h"
#include "model_tokenizer.h"

namespace plait::models {

/// What a model's files say about generating.
struct GenerationConfig {
  GenerateOptions defaults = {};
  std::vector<TokenId> end_ids = {};
  /// For a setting that plait lacks. The second matters only above a temperature of 0.
  std::optional<Error> refusal = {}, sampling_refusal = {};
};

inline constexpr const char* kLoadModel = "LanguageModel::load";

GenerationConfig read_generation_config(const std::filesystem::path& path,
                                        const Checkpoint& checkpoint, const Tokenizer* tokenizer);

struct LoadedModel {
  explicit LoadedModel(Checkpoint& checkpoint) : decoder(checkpoint) {}

  /// Throws unless `ids` may follow `before` tokens.
  void check_ids(const char* operation, TokenIds ids, std::int64_t before = 0) const;
  /// float32 [rows, V], on the device.
  Tensor make_logits(std::int64_t rows, const Context& context) const;

  Decoder decoder;
  ModelTokenizer tokenizer = Error(ErrorCode::InvalidArgument, "the model is still loading");
  GenerationConfig generation;
};

struct LanguageModel::State : LoadedModel {
  using LoadedModel::LoadedModel;
};

struct ModelAccess {
  static const LoadedModel& of(const LanguageModel& model) {
    if (!model.state_) fail(ErrorCode::InvalidArgument, "LanguageModel", "it has been moved from");
    return *model.state_;
  }
};

}  // namespace plait::models
