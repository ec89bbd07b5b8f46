#include <plait/models/chat.h>

#include "generate/batch.h"

namespace plait::models {

struct Chat::State {
  Sequence sequence;
  ChatTemplateOptions rendering;
  std::vector<ChatMessage> messages = {};
  std::size_t lasting_messages = 0;
  Completion last = {};
};

Chat::Chat(LanguageModel model, ChatOptions options, Context context) {
  if (model.tokenizer().chat_templates().empty()) {
    fail(ErrorCode::InvalidArgument, "Chat",
         "the model has no chat template; use generate to have it continue a text");
  }
  state_ = std::make_unique<State>(
      State{Sequence(std::move(model), std::move(context)),
            {true, std::move(options.tools), std::move(options.variables)}});
  if (options.system) add({"system", std::move(*options.system)});
  state_->lasting_messages = state_->messages.size();
}

Chat::Chat(Chat&&) noexcept = default;
Chat& Chat::operator=(Chat&&) noexcept = default;
Chat::~Chat() = default;

Chat::State& Chat::state() const {
  if (!state_) fail(ErrorCode::InvalidArgument, "Chat", "it has been moved from");
  return *state_;
}

std::string Chat::send(std::string_view text, const GenerateOptions& options,
                       const TextCallback& on_text) {
  add({"user", text});
  try {
    return reply(options, on_text);
  } catch (...) {
    state_->messages.pop_back();
    throw;
  }
}

void Chat::add(ChatMessage message) { state().messages.push_back(std::move(message)); }

std::string Chat::reply(const GenerateOptions& options, const TextCallback& on_text) {
  State& own = state();
  const LanguageModel& model = own.sequence.model();
  const Tokenizer& tokenizer = model.tokenizer();
  const std::vector<TokenId> ids =
      tokenizer.encode(tokenizer.apply_chat_template(own.messages, own.rendering));
  if (std::ssize(ids) > model.context_length()) {
    fail(ErrorCode::OutOfRange, "Chat", "the conversation has ", ids.size(),
         " tokens, which are past the model's context of ", model.context_length(),
         "; shorten the message, or start anew");
  }
  own.last = own.sequence.complete(ids, options, for_tokens(on_text));
  add({"assistant", own.last.text});
  return own.last.text;
}

const std::vector<ChatMessage>& Chat::messages() const { return state().messages; }
const Completion& Chat::last_completion() const { return state().last; }

void Chat::reset() {
  std::vector<ChatMessage>& all = state().messages;
  all.erase(all.begin() + static_cast<std::ptrdiff_t>(state_->lasting_messages), all.end());
}

}  // namespace plait::models
