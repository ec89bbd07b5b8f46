#include <plait/factories.h>

#include "generate/batch.h"

namespace plait::models {

void LoadedModel::check_ids(const char* operation, TokenIds ids, std::int64_t before) const {
  const DecoderDescription& model = decoder.model;
  if (ids.empty()) {
    fail(ErrorCode::InvalidArgument, operation, "the prompt is empty; give it at least one token");
  }
  if (std::ssize(ids) > model.context - before) {
    fail(ErrorCode::OutOfRange, operation, before + std::ssize(ids),
         " tokens are past the model's context of ", model.context, "; use a shorter text");
  }
  for (const TokenId id : ids) {
    if (id >= 0 && id < model.vocabulary) continue;
    fail(ErrorCode::OutOfRange, operation, "the id ", id, " is outside the model's vocabulary of ",
         model.vocabulary, " tokens");
  }
}

Tensor LoadedModel::make_logits(std::int64_t rows, const Context& context) const {
  return empty(
      {rows, decoder.model.vocabulary},
      {.device = decoder.device, .allocator = context.allocator, .stream = context.stream});
}

LanguageModel::LanguageModel(std::shared_ptr<const State> state) : state_(std::move(state)) {}

LanguageModel LanguageModel::load(const std::filesystem::path& path, const LoadOptions& options,
                                  const Context& context) {
  Checkpoint checkpoint(kLoadModel, path, options, context);
  auto state = std::make_shared<State>(checkpoint);
  state->tokenizer = load_tokenizer(kLoadModel, path, checkpoint, options);
  state->generation =
      read_generation_config(path, checkpoint, std::get_if<Tokenizer>(&state->tokenizer));
  return LanguageModel(std::move(state));
}

bool LanguageModel::has_tokenizer() const {
  return std::holds_alternative<Tokenizer>(ModelAccess::of(*this).tokenizer);
}

const Tokenizer& LanguageModel::tokenizer() const {
  if (!has_tokenizer()) throw Error(std::get<Error>(state_->tokenizer));
  return std::get<Tokenizer>(state_->tokenizer);
}

std::string LanguageModel::family() const {
  return std::string(ModelAccess::of(*this).decoder.model.family->model_type);
}

std::int64_t LanguageModel::vocab_size() const {
  return ModelAccess::of(*this).decoder.model.vocabulary;
}

std::int64_t LanguageModel::context_length() const {
  return ModelAccess::of(*this).decoder.model.context;
}

Device LanguageModel::device() const { return ModelAccess::of(*this).decoder.device; }
Precision LanguageModel::precision() const { return ModelAccess::of(*this).decoder.precision; }

const std::vector<TokenId>& LanguageModel::end_ids() const {
  return ModelAccess::of(*this).generation.end_ids;
}

GenerateOptions LanguageModel::generation_defaults() const {
  return ModelAccess::of(*this).generation.defaults;
}

Tensor LanguageModel::logits(TokenIds ids, const Context& context) const {
  ModelAccess::of(*this).check_ids("logits", ids);
  Tensor all = state_->make_logits(std::ssize(ids), context);
  Sequence(*this, context).feed(ids, all);
  return all;
}

std::string LanguageModel::generate(std::string_view prompt, const GenerateOptions& options,
                                    const TextCallback& on_text, const Context& context) const {
  return complete({tokenizer().encode(prompt)}, options, for_tokens(on_text), context)[0].text;
}

std::vector<TokenId> LanguageModel::generate(const std::vector<TokenId>& prompt,
                                             const GenerateOptions& options,
                                             const TokenCallback& on_token,
                                             const Context& context) const {
  return complete({prompt}, options, on_token, context)[0].ids;
}

std::vector<std::string> LanguageModel::generate(const std::vector<std::string>& prompts,
                                                 const GenerateOptions& options,
                                                 const TokenCallback& on_token,
                                                 const Context& context) const {
  std::vector<std::vector<TokenId>> ids;
  ids.reserve(prompts.size());
  for (const std::string& prompt : prompts) ids.push_back(tokenizer().encode(prompt));
  std::vector<std::string> texts;
  for (Completion& completion : complete(ids, options, on_token, context)) {
    texts.push_back(std::move(completion.text));
  }
  return texts;
}

std::vector<Completion> LanguageModel::complete(const std::vector<std::vector<TokenId>>& prompts,
                                                const GenerateOptions& options,
                                                const TokenCallback& on_token,
                                                const Context& context) const {
  // By then the products are bound by arithmetic, and more caches would only take memory.
  constexpr std::size_t kMostAtOnce = 32;
  const LoadedModel& model = ModelAccess::of(*this);
  std::vector<Cache> caches(std::min(prompts.size(), kMostAtOnce));
  ForwardPass pass(model.decoder, context);
  return run_batch({model, pass, caches, context},
                   std::vector<TokenIds>(prompts.begin(), prompts.end()), options, on_token,
                   TextStart::AfterPrompt);
}

}  // namespace plait::models
