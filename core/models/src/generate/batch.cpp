#include "generate/batch.h"

#include <plait/ops/reduce.h>

#include <algorithm>
#include <chrono>
#include <ostream>

#include <plait/utf8.h>
#include "generate/choices.h"
#include "generate/text_stream.h"

namespace plait::models {
namespace {

using Clock = std::chrono::steady_clock;

constexpr const char* kGenerate = "generate";
constexpr std::int64_t kUsualLength = 256;

/// With what the model adds to them, and every end token among `stop_ids`.
GenerateOptions resolved(const LoadedModel& model, GenerateOptions options) {
  const GenerationConfig& config = model.generation;
  if (config.refusal) throw Error(*config.refusal);
  if (config.sampling_refusal && options.temperature > 0) throw Error(*config.sampling_refusal);
  const auto inherit = [&](auto member) {
    if (!(options.*member)) options.*member = config.defaults.*member;
  };
  inherit(&GenerateOptions::max_new_tokens);
  inherit(&GenerateOptions::top_k);
  inherit(&GenerateOptions::top_p);
  inherit(&GenerateOptions::min_p);
  inherit(&GenerateOptions::repetition_penalty);
  if (!options.ignore_eos) {
    std::ranges::copy(config.defaults.stop, std::back_inserter(options.stop));
    std::ranges::copy(config.end_ids, std::back_inserter(options.stop_ids));
  }
  if (options.max_new_tokens.value_or(0) < 0 || options.log_probabilities.value_or(0) < 0) {
    fail(ErrorCode::InvalidArgument, kGenerate,
         "max_new_tokens and log_probabilities cannot be negative");
  }
  for (const std::string& stop : options.stop) {
    if (const Error* absent = std::get_if<Error>(&model.tokenizer)) throw Error(*absent);
    if (!stop.empty() && is_utf8(stop)) continue;
    fail(ErrorCode::InvalidArgument, kGenerate, "the stop string ", quote(stop),
         " is empty or is not UTF-8");
  }
  return options;
}

/// One prompt's continuation, while it is under way.
class Draft {
 public:
  Draft(const Engine& engine, Cache& cache, std::size_t index, TokenIds prompt,
        const GenerateOptions& options, TextStart start)
      : engine_(engine), cache_(cache), index_(index), options_(options) {
    // The last token of the prompt is always computed, for its logits.
    const std::span known(cache.ids.data(),
                          std::min<std::size_t>(cache.computed, prompt.size() - 1));
    cache.truncate(std::ranges::mismatch(known, prompt).in1 - known.begin());
    result_.prompt_tokens = std::ssize(prompt);
    result_.cached_tokens = cache.computed;
    const std::int64_t expected = std::min(most_, kUsualLength);
    const Decoder& decoder = engine.model.decoder;
    cache.reserve(decoder, std::min(std::ssize(prompt) + expected, decoder.model.context),
                  engine.context);
    cache.append(prompt.subspan(cache.ids.size()));
    result_.ids.reserve(expected);
    if (const auto* tokenizer = std::get_if<Tokenizer>(&engine.model.tokenizer)) {
      text_.emplace(*tokenizer, options, start == TextStart::AfterPrompt ? prompt : TokenIds());
      text_->text().reserve(4 * expected);
    }
  }

  std::size_t index() const { return index_; }
  /// Its row of the step. Rows move up when the prompts have run out.
  std::int64_t row = 0;

  /// Gives the whole completion if `id` was the last. It uses up `logits`, which are on the host if
  /// log-probabilities are wanted.
  std::optional<Completion> advance(TokenId id, const Tensor& logits,
                                    const TokenCallback& on_token) {
    if (options_.log_probabilities) score(logits, id, *options_.log_probabilities);
    const Clock::time_point now = Clock::now();
    (result_.ids.empty() ? result_.prompt_seconds : result_.decode_seconds) +=
        std::chrono::duration<double>(now - std::exchange(latest_, now)).count();
    result_.ids.push_back(id);

    std::optional<StopReason> reason;
    if (std::ssize(cache_.ids) == engine_.model.decoder.model.context)
      reason = StopReason::ContextFull;
    if (std::ssize(result_.ids) == most_) reason = StopReason::MaxNewTokens;
    if (std::ranges::count(options_.stop_ids, id) > 0) reason = StopReason::EndToken;
    if (text_) {
      if (reason != StopReason::EndToken) text_->add(id);
      if (reason) text_->finish();
      if (text_->has_stopped()) reason = StopReason::StopString;
    }
    if (on_token && !on_token({index_, id, text_ ? text_->take_new() : ""}) && !reason) {
      reason = StopReason::Cancelled;
      if (text_) text_->finish();
    }
    if (!reason) {
      cache_.append({id});
      return {};
    }
    result_.stop_reason = *reason;
    if (text_) result_.text = std::move(text_->text());
    return std::move(result_);
  }

 private:
  void score(const Tensor& logits, TokenId id, std::int64_t alternatives) {
    const Context on_host = {.executor = engine_.context.executor};
    const float* const values = log_softmax(logits, 0, {on_host, logits}).data_ptr<float>();
    result_.log_probabilities.push_back(values[id]);
    std::vector<ScoredToken> all(alternatives > 0 ? logits.numel() : 0);
    for (TokenId i = 0; i < std::ssize(all); ++i) all[i] = {i, values[i]};
    std::ranges::partial_sort_copy(
        all, result_.alternatives.emplace_back(std::min(alternatives, logits.numel())),
        std::greater(), &ScoredToken::log_probability, &ScoredToken::log_probability);
  }

  const Engine& engine_;
  Cache& cache_;
  std::size_t index_;
  const GenerateOptions& options_;
  std::int64_t most_ = options_.max_new_tokens.value_or(kUsualLength);
  std::optional<TextStream> text_;
  Completion result_;
  Clock::time_point latest_ = Clock::now();
};

}  // namespace

std::vector<Completion> run_batch(const Engine& engine, const std::vector<TokenIds>& prompts,
                                  const GenerateOptions& given, const TokenCallback& on_token,
                                  TextStart start) {
  const GenerateOptions options = resolved(engine.model, given);
  std::vector<Completion> results;
  for (const TokenIds prompt : prompts) {
    const std::string place = prompts.size() > 1 ? join_text(": prompt ", results.size()) : "";
    engine.model.check_ids((kGenerate + place).c_str(), prompt);
    results.push_back({.prompt_tokens = std::ssize(prompt)});
  }
  if (options.max_new_tokens == 0) return results;

  const Context& context = engine.context;
  const Tensor logits = engine.model.make_logits(std::ssize(engine.caches), context);
  const Tensor scored = options.log_probabilities ? host_twin(logits) : logits;
  Choices choices(sample_options(options), logits, context);
  std::vector<std::optional<Draft>> drafts(engine.caches.size());
  std::vector<ForwardPass::Job> jobs;
  const auto some = [&](const Tensor& tensor) { return tensor.narrow(0, 0, std::ssize(jobs)); };
  const ForwardPass::Sequel choose = [&](const Context& step) {
    choices.enqueue(std::ssize(jobs), step);
    some(scored).copy_(some(logits), {.stream = step.stream, .non_blocking = true});
  };
  const Progress silent;
  for (std::size_t next = 0;; jobs.clear()) {
    const std::size_t started = next;
    for (std::size_t i = 0; i < drafts.size(); ++i) {
      const std::int64_t row = std::ssize(jobs);
      if (drafts[i]) {
        choices.move(drafts[i]->row, row, context);
      } else if (next < prompts.size()) {
        engine.pass.forget_step();
        drafts[i].emplace(engine, engine.caches[i], next, prompts[next], options, start);
        choices.start(row, prompts[next++], options.seed, context);
      } else {
        continue;
      }
      drafts[i]->row = row;
      jobs.push_back({&engine.caches[i], 1});
    }
    if (jobs.empty()) return results;
    choices.draw(std::ssize(jobs));
    engine.pass.run(jobs, some(logits), next > started ? options.progress : silent, choose);
    choices.wait(context);
    for (std::optional<Draft>& draft : drafts) {
      if (!draft) continue;
      const TokenId id = choices.chosen(draft->row, context);
      if (std::optional<Completion> result = draft->advance(id, scored[draft->row], on_token)) {
        results[draft->index()] = std::move(*result);
        draft.reset();
      }
    }
  }
}

std::string to_string(StopReason reason) {
  constexpr const char* kNames[] = {"end_token", "stop_string", "max_new_tokens", "context_full",
                                    "cancelled"};
  const auto index = static_cast<std::size_t>(reason);
  if (index >= std::size(kNames)) {
    fail(ErrorCode::InvalidArgument, "to_string", static_cast<int>(reason), " is no StopReason");
  }
  return kNames[index];
}

std::ostream& operator<<(std::ostream& out, StopReason reason) { return out << to_string(reason); }

}  // namespace plait::models
