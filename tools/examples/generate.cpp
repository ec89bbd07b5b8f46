// plait-generate: prints each new token's id as soon as it is known.

#include <plait/message.h>
#include <plait/models/language_model.h>
#include <plait/ops.h>

#include <algorithm>
#include <cstdio>
#include <iostream>
#include <utility>

#include "command_line.h"

namespace examples {
namespace {

using plait::models::LanguageModel;

void score(const Request& request, const LanguageModel& model) {
  for (const auto id : request.scored_ids) {
    if (id >= 0 && id < model.vocab_size()) continue;
    throw std::runtime_error(plait::join_text(
        "the id ", id, " is outside the model's vocabulary of ", model.vocab_size(), " tokens"));
  }
  plait::models::Sequence sequence(model);
  plait::models::TokenIds fed = request.ids;
  const char* separator = "";
  for (const auto& id : request.scored_ids) {
    const plait::Tensor scores = log_softmax(sequence.feed(std::exchange(fed, {&id, 1})), 0);
    std::cout << std::exchange(separator, ",") << scores[id].item<float>();
  }
  std::cout << '\n';
}

void generate(const Request& request) {
  const LanguageModel model = LanguageModel::load(
      request.folder, {.device = request.device, .precision = request.precision, .ids_only = true});
  const std::int64_t count =
      request.scored_ids.empty() ? request.max_new_tokens : std::ssize(request.scored_ids);
  // The last new token is never fed back.
  const std::int64_t length = std::ssize(request.ids) + std::max<std::int64_t>(count - 1, 0);
  if (length > model.context_length()) {
    throw std::runtime_error(plait::join_text(length, " tokens are past the model's context of ",
                                              model.context_length(), "; use fewer"));
  }
  if (!request.scored_ids.empty()) return score(request, model);

  const char* separator = "";
  const plait::models::Completion result = model.complete(
      {request.ids}, {.max_new_tokens = count, .stop_ids = request.stop_ids, .ignore_eos = true},
      [&](const plait::models::NewToken& token) {
        return !(std::cout << std::exchange(separator, ",") << token.id << std::flush).fail();
      })[0];
  std::cout << std::endl;
  if (result.ids.size() > 1) {
    std::fprintf(stderr, "%.1f tokens/s decoding, ",
                 static_cast<double>(result.ids.size() - 1) / result.decode_seconds);
  }
  if (!result.ids.empty()) {
    std::fprintf(stderr, "%.1f tokens/s reading the prompt\n",
                 static_cast<double>(result.prompt_tokens) / result.prompt_seconds);
  }
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  return examples::run_program(examples::Program::Generate, argc, argv, examples::generate);
}
