#include <plait/message.h>
#include <plait/models/tokenizer.h>

#include "tokenizer/pipeline.h"

namespace plait::models {

struct DecodeStream::State {
  std::shared_ptr<const Pipeline> pipeline;
  DecodeOptions options;
  std::vector<DecodingStep> decoders = pipeline->decoders.steps();
  /// Input i is that of decoder i, and the last adds to `text`.
  std::vector<TakeToken> inputs = {};
  std::string text = {};
  std::size_t bytes_taken = 0;
};

DecodeStream::DecodeStream(const Tokenizer& tokenizer, const DecodeOptions& options)
    : state_(std::make_unique<State>(State{tokenizer.state_, options})) {
  State& state = *state_;
  for (std::size_t i = 0; i < state.decoders.size(); ++i) {
    state.inputs.emplace_back([&state, i, taken = std::size_t{0}](std::string_view token) mutable {
      check_growth(taken += token.size(), state.bytes_taken);
      state.decoders[i](token, state.inputs[i + 1]);
    });
  }
  state.inputs.emplace_back([&state](std::string_view token) { state.text += token; });
}

DecodeStream::DecodeStream(DecodeStream&&) noexcept = default;
DecodeStream& DecodeStream::operator=(DecodeStream&&) noexcept = default;
DecodeStream::~DecodeStream() = default;

std::string_view DecodeStream::step(TokenId id) {
  if (id < 0) fail(ErrorCode::OutOfRange, "Tokenizer::decode", "the id ", id, " is negative");
  State& state = *state_;
  state.text.clear();
  if (state.options.skip_special_tokens && state.pipeline->is_special(id)) return state.text;
  std::optional<std::string_view> token = state.pipeline->respelled.token(id);
  if (!token) token = state.pipeline->token(id);
  if (!token) return state.text;
  state.bytes_taken += token->size() + 1;
  state.inputs[0](*token);
  return state.text;
}

std::string_view DecodeStream::finish() {
  State& state = *state_;
  state.text.clear();
  for (std::size_t i = 0; i < state.decoders.size(); ++i) {
    state.decoders[i](std::nullopt, state.inputs[i + 1]);
  }
  state.decoders = state.pipeline->decoders.steps();
  return state.text;
}

}  // namespace plait::models
