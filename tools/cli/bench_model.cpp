#include <plait/message.h>
#include <plait/models/language_model.h>

#include <algorithm>
#include <iostream>

#include "tools/cli/model_commands.h"
#include "tools/cli/progress.h"
#include "tools/cli/text.h"

namespace plait::cli {
namespace {

struct Rates {
  double prompt = 0, decode = 0;
};

/// Every sequence reads its prompt, and then goes on from there.
Rates measure(const models::LanguageModel& model, const ModelBenchRequest& request) {
  std::vector<std::vector<models::TokenId>> prompts(request.batch);
  std::int64_t count = 0;
  for (std::vector<models::TokenId>& prompt : prompts) {
    prompt.resize(std::max<std::int64_t>(request.prompt_tokens, 1));
    // A prime stride, which spreads the ids over the vocabulary.
    for (auto& id : prompt) id = static_cast<models::TokenId>(++count * 7919 % model.vocab_size());
  }
  // The prompt's own pass gives a token, so one more makes `new_tokens` steps.
  const models::Completion last =
      model
          .complete(prompts, {.max_new_tokens = request.new_tokens + 1, .ignore_eos = true}, {},
                    interruptible())
          .back();
  const auto rate = [&](std::int64_t tokens, double seconds) {
    return tokens > 0 ? static_cast<double>(request.batch * tokens) / seconds : 0;
  };
  return {rate(request.prompt_tokens, last.prompt_seconds),
          rate(request.new_tokens, last.decode_seconds)};
}

double median(std::vector<Rates> rounds, double Rates::*rate) {
  std::ranges::sort(rounds, {}, rate);
  return rounds[rounds.size() / 2].*rate;
}

}  // namespace

void bench_model(ModelChoice choice, const ModelBenchRequest& request) {
  const std::filesystem::path path = locate_model(choice.name);
  Progress progress;
  choice.options.ids_only = true;
  const auto model = models::LanguageModel::load(path, choice.options, interruptible());
  const double load_seconds = progress.seconds();
  if (std::max<std::int64_t>(request.prompt_tokens, 1) + request.new_tokens >
      model.context_length()) {
    throw std::runtime_error(
        join_text("--prompt-tokens and --new-tokens are together past the "
                  "model's context of ",
                  model.context_length()));
  }
  measure(model, {.prompt_tokens = 1, .new_tokens = 0});  // which reads the weights from disk
  std::vector<Rates> rounds;
  while (std::ssize(rounds) < request.rounds) {
    progress.update(std::ssize(rounds), request.rounds, "rounds");
    rounds.push_back(measure(model, request));
  }
  progress.erase();

  const Table facts = {
      {"model", cli::quote(choice.name)},
      {"family", cli::quote(model.family())},
      {"device", cli::quote(to_string(model.device()))},
      {"precision", cli::quote(to_string(model.precision()))},
      {"threads", std::to_string(num_threads())},
      {"batch", std::to_string(request.batch)},
      {"prompt_tokens", std::to_string(request.prompt_tokens)},
      {"new_tokens", std::to_string(request.new_tokens)},
      {"load_seconds", format_fixed(load_seconds, 3)},
      {"prompt_tokens_per_second", format_fixed(median(rounds, &Rates::prompt), 2)},
      {"decode_tokens_per_second", format_fixed(median(rounds, &Rates::decode), 2)}};
  if (!request.as_json) return print_table(facts, "ll");
  const char* before = "{\"";
  for (const auto& fact : facts)
    std::cout << std::exchange(before, ", \"") << fact[0] << "\": " << fact[1];
  std::cout << "}\n";
}

}  // namespace plait::cli
