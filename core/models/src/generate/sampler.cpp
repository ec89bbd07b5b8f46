#include <plait/factories.h>
#include <plait/message.h>

#include "generate/choices.h"

namespace plait::models {

struct Sampler::State {
  /// Takes `given` in. The first logits decide the size, and the device that does the work.
  static Choices& with(State* state, const Tensor& given, const Context& context) {
    if (state == nullptr) fail(ErrorCode::InvalidArgument, "Sampler", "it has been moved from");
    auto& [options, prompt, seed, logits, choices] = *state;
    if (!given.defined() || given.dim() != 1 || given.numel() == 0 || given.numel() > INT32_MAX ||
        (choices && given.numel() != logits.numel())) {
      fail(ErrorCode::InvalidArgument, "Sampler",
           "the logits must be [V], with the same V each time");
    }
    if (!choices) {
      logits = empty({1, given.numel()}, {.device = given.device(), .stream = context.stream});
      Choices fresh(options, logits, context);
      fresh.start(0, prompt, seed, context);
      choices = std::move(fresh);
    }
    logits.copy_(given, {.stream = context.stream, .executor = context.executor});
    return *choices;
  }

  nn::SampleOptions options;
  std::vector<TokenId> prompt;
  std::optional<std::uint64_t> seed;
  Tensor logits = {};
  std::optional<Choices> choices = {};
};

Sampler::Sampler(const GenerateOptions& options, TokenIds prompt)
    : state_(new State{sample_options(options), {prompt.begin(), prompt.end()}, options.seed}) {}

Sampler::Sampler(Sampler&&) noexcept = default;
Sampler& Sampler::operator=(Sampler&&) noexcept = default;
Sampler::~Sampler() = default;

TokenId Sampler::sample(const Tensor& logits, const Context& context) {
  Choices& choices = State::with(state_.get(), logits, context);
  choices.draw(1);
  choices.enqueue(1, context);
  choices.wait(context);
  return choices.chosen(0, context);
}

Tensor Sampler::probabilities(const Tensor& logits, const Context& context) {
  return State::with(state_.get(), logits, context).probabilities(context)[0];
}

}  // namespace plait::models
