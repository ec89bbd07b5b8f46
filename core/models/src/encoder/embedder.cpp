#include <plait/models/embedder.h>

#include "encoder/text_model.h"

namespace plait::models {
namespace {

std::string_view prompt_of(const char* operation, const TextSettings& text,
                           const EmbedOptions& options) {
  if (options.prompt && options.prompt_name) {
    fail(ErrorCode::InvalidArgument, operation, "give a prompt or a prompt_name, not both");
  }
  if (!options.prompt_name) return options.prompt ? *options.prompt : text.default_prompt;
  std::string names;
  for (const auto& [name, prompt] : text.prompts) {
    if (name == *options.prompt_name) return prompt;
    names.append(names.empty() ? "" : ", ").append(quote(name));
  }
  fail(ErrorCode::InvalidArgument, operation, "no prompt is named ", quote(*options.prompt_name),
       "; the model has ", names.empty() ? "none" : names);
}

Tensor finished(Tensor vectors, const EmbedOptions& options, const Context& context) {
  if (options.normalize) nn::l2_normalize(vectors, vectors, 1e-12, {.executor = context.executor});
  return vectors;
}

}  // namespace

Embedder Embedder::load(const std::filesystem::path& path, const LoadOptions& options,
                        const Context& context) {
  return Embedder(TextModel::load(TextModel::Kind::Embedder, path, options, context));
}

Tensor Embedder::embed(const Texts& texts, const EmbedOptions& options,
                       const Context& context) const {
  const char* const operation = "Embedder::embed";
  model_->check_takes_text(operation);
  const std::string_view prompt = prompt_of(operation, model_->text, options);
  const auto input = [&](std::size_t i) { return model_->encode(prompt, texts.views()[i]); };
  const std::int64_t skipped = model_->skipped_for(prompt);
  return finished(model_->run(operation, texts.views().size(), input, context, skipped), options,
                  context);
}

Tensor Embedder::embed_ids(const std::vector<std::vector<TokenId>>& ids,
                           const EmbedOptions& options, const Context& context) const {
  const char* const operation = "Embedder::embed_ids";
  if (options.prompt || options.prompt_name) {
    fail(ErrorCode::InvalidArgument, operation, "ids take no prompt; encode it with the text");
  }
  const auto input = [&](std::size_t i) { return EncodedPair{ids[i]}; };
  return finished(model_->run(operation, ids.size(), input, context), options, context);
}

std::int64_t Embedder::dimension() const { return model_->head.width(); }
std::int64_t Embedder::max_length() const { return model_->text.max_length; }
const std::map<std::string, std::string>& Embedder::prompts() const { return model_->text.prompts; }
const std::optional<Tokenizer>& Embedder::tokenizer() const { return model_->text.tokenizer; }

}  // namespace plait::models
