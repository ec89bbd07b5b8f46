// The two kinds of model that give logits.

#include <plait/models/classifier.h>
#include <plait/models/reranker.h>

#include "encoder/text_model.h"

namespace plait::models {

Classifier Classifier::load(const std::filesystem::path& path, const LoadOptions& options,
                            const Context& context) {
  return Classifier(TextModel::load(TextModel::Kind::Classifier, path, options, context));
}

Tensor Classifier::classify(const Texts& texts, const Context& context) const {
  const char* const operation = "Classifier::classify";
  model_->check_takes_text(operation);
  const std::string& prompt = model_->text.default_prompt;
  const auto input = [&](std::size_t i) { return model_->encode(prompt, texts.views()[i]); };
  return model_->run(operation, texts.views().size(), input, context, model_->skipped_for(prompt));
}

Tensor Classifier::classify_pairs(const Texts& firsts, const Texts& seconds,
                                  const Context& context) const {
  const char* const operation = "Classifier::classify_pairs";
  model_->check_takes_text(operation);
  const std::size_t count = firsts.views().size();
  if (seconds.views().size() != count) {
    fail(ErrorCode::InvalidArgument, operation, "there are ", count, " first texts, but ",
         seconds.views().size(), " second ones");
  }
  const std::string& prompt = model_->text.default_prompt;
  const auto input = [&](std::size_t i) {
    return model_->encode(prompt, firsts.views()[i], seconds.views()[i]);
  };
  return model_->run(operation, count, input, context, model_->skipped_for(prompt));
}

Tensor Classifier::classify_ids(const std::vector<EncodedPair>& inputs,
                                const Context& context) const {
  const auto input = [&](std::size_t i) { return inputs[i]; };
  return model_->run("Classifier::classify_ids", inputs.size(), input, context);
}

const std::vector<std::string>& Classifier::labels() const { return model_->labels; }
std::int64_t Classifier::max_length() const { return model_->text.max_length; }
const std::optional<Tokenizer>& Classifier::tokenizer() const { return model_->text.tokenizer; }

Reranker Reranker::load(const std::filesystem::path& path, const LoadOptions& options,
                        const Context& context) {
  return Reranker(TextModel::load(TextModel::Kind::Reranker, path, options, context));
}

Tensor Reranker::score(std::string_view query, const Texts& texts, const Context& context) const {
  const char* const operation = "Reranker::score";
  model_->check_takes_text(operation);
  const std::string& prompt = model_->text.default_prompt;
  const auto input = [&](std::size_t i) { return model_->encode(prompt, query, texts.views()[i]); };
  return model_->run(operation, texts.views().size(), input, context, model_->skipped_for(prompt))
      .select(1, 0);
}

Tensor Reranker::score_ids(const std::vector<EncodedPair>& inputs, const Context& context) const {
  const auto input = [&](std::size_t i) { return inputs[i]; };
  return model_->run("Reranker::score_ids", inputs.size(), input, context).select(1, 0);
}

std::int64_t Reranker::max_length() const { return model_->text.max_length; }
const std::optional<Tokenizer>& Reranker::tokenizer() const { return model_->text.tokenizer; }

}  // namespace plait::models
