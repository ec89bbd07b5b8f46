#include <plait/models/language_model.h>

#include <atomic>

#include "model_options.h"
#include "tokenizers.h"

using namespace plait;
using namespace plait::c;
using models::Completion;
using models::LanguageModel;

namespace {

constexpr uint32_t kGenerateFlags = PLAIT_IGNORE_EOS | PLAIT_KEEP_SPECIAL_TOKENS |
                                    PLAIT_HAS_MAX_NEW_TOKENS | PLAIT_HAS_TOP_K | PLAIT_HAS_TOP_P |
                                    PLAIT_HAS_MIN_P | PLAIT_HAS_SEED;

/// A `plait_generate_options`, as the three arguments that it stands for.
struct Request {
  explicit Request(const plait_generate_options* given)
      : Request(read_options(given, kGenerateFlags)) {}

  explicit Request(const plait_generate_options& given) : context(given.cancellation) {
    options.max_new_tokens = if_given(given.max_new_tokens, given.flags & PLAIT_HAS_MAX_NEW_TOKENS);
    options.temperature = given.temperature;
    options.top_k = if_given(given.top_k, given.flags & PLAIT_HAS_TOP_K);
    options.top_p = if_given(given.top_p, given.flags & PLAIT_HAS_TOP_P);
    options.min_p = if_given(given.min_p, given.flags & PLAIT_HAS_MIN_P);
    options.repetition_penalty = if_given(given.repetition_penalty, 0);
    options.presence_penalty = given.presence_penalty;
    options.frequency_penalty = given.frequency_penalty;
    options.seed = if_given(given.seed, given.flags & PLAIT_HAS_SEED);
    for (const char* stop : array_of(given.stop, given.stop_count, "stop")) {
      options.stop.emplace_back(text_of(stop, "a stop string"));
    }
    const auto stop_ids = array_of(given.stop_ids, given.stop_id_count, "stop_ids");
    options.stop_ids.assign(stop_ids.begin(), stop_ids.end());
    options.ignore_eos = (given.flags & PLAIT_IGNORE_EOS) != 0;
    options.skip_special_tokens = (given.flags & PLAIT_KEEP_SPECIAL_TOKENS) == 0;
    if (given.on_token == nullptr) return;
    on_token = [call = given.on_token, user = given.user](const models::NewToken& token) {
      const std::string text(token.text);  // for its NUL
      return call(user, token.id, text.c_str(), text.size()) == 0;
    };
  }

  models::GenerateOptions options;
  models::TokenCallback on_token;
  CallContext context;
};

Completion complete(const LanguageModel& model, std::vector<models::TokenId> prompt,
                    const Request& request) {
  return model.complete({std::move(prompt)}, request.options, request.on_token, request.context)[0];
}

/// A sequence has one context for life, so this passes on the cancellation of each reply.
class Chat final : public Cancellation {
 public:
  explicit Chat(const LanguageModel& model) : sequence_(model, {.cancellation = this}) {}

  Completion reply(const char* conversation, const Request& request) {
    const Turn turn(*this, request);
    const models::Tokenizer& tokenizer = sequence_.model().tokenizer();
    const auto ids = tokenizer.encode(render(tokenizer, conversation, PLAIT_ADD_GENERATION_PROMPT));
    return sequence_.complete(ids, request.options, request.on_token);
  }

  bool is_requested() override {
    Cancellation* const cancellation = request_.load()->context.cancellation;
    return cancellation != nullptr && cancellation->is_requested();
  }

 private:
  /// Not a lock, for which a callback that asks for a reply would wait for ever.
  struct Turn {
    Turn(Chat& chat, const Request& request) : current(chat.request_) {
      if (const Request* none = nullptr; current.compare_exchange_strong(none, &request)) return;
      refuse(ErrorCode::Borrow, "the chat is writing another reply; wait, or create another chat");
    }
    ~Turn() { current = nullptr; }

    std::atomic<const Request*>& current;
  };

  std::atomic<const Request*> request_ = nullptr;
  models::Sequence sequence_;
};

int32_t code_of(models::StopReason reason) {
  switch (reason) {
    case models::StopReason::EndToken:
      return PLAIT_STOP_END_TOKEN;
    case models::StopReason::StopString:
      return PLAIT_STOP_STRING;
    case models::StopReason::MaxNewTokens:
      return PLAIT_STOP_MAX_NEW_TOKENS;
    case models::StopReason::ContextFull:
      return PLAIT_STOP_CONTEXT_FULL;
    case models::StopReason::Cancelled:
      return PLAIT_STOP_CALLBACK;
  }
  return 0;
}

}  // namespace

template <>
inline constexpr std::string_view plait::c::kKind<LanguageModel> = "a language model";
template <>
inline constexpr std::string_view plait::c::kKind<Chat> = "a chat";
template <>
inline constexpr std::string_view plait::c::kKind<Completion> = "a completion";

plait_status plait_language_model_load(const char* path, const plait_model_options* options,
                                       plait_language_model* model) {
  return give(__func__, model, [&] { return load_model<LanguageModel>(path, options); });
}

plait_status plait_language_model_get_tokenizer(plait_language_model model,
                                                plait_tokenizer* tokenizer) {
  return give(__func__, tokenizer, [&] { return find<LanguageModel>(model)->tokenizer(); });
}

plait_status plait_language_model_get_info(plait_language_model model,
                                           plait_language_model_info* info) {
  return guard(__func__, [&] {
    const auto self = find<LanguageModel>(model);
    plait_language_model_info facts = {};
    facts.vocab_size = self->vocab_size();
    facts.context_length = self->context_length();
    facts.temperature = self->generation_defaults().temperature;
    write_info(facts, info);
  });
}

plait_status plait_generate(plait_language_model model, const char* prompt, uint64_t size,
                            const plait_generate_options* options, plait_completion* completion) {
  return give(__func__, completion, [&] {
    const auto self = find<LanguageModel>(model);
    const Request request(options);
    return complete(*self, self->tokenizer().encode(text_of(prompt, size, "prompt")), request);
  });
}

plait_status plait_generate_ids(plait_language_model model, const int32_t* ids, uint64_t count,
                                const plait_generate_options* options,
                                plait_completion* completion) {
  return give(__func__, completion, [&] {
    const auto prompt = array_of(ids, count, "ids");
    return complete(*find<LanguageModel>(model), {prompt.begin(), prompt.end()}, Request(options));
  });
}

plait_status plait_chat_create(plait_language_model model, plait_chat* chat) {
  return give(__func__, chat, [&] { return std::make_shared<Chat>(*find<LanguageModel>(model)); });
}

plait_status plait_chat_reply(plait_chat chat, const char* conversation,
                              const plait_generate_options* options, plait_completion* completion) {
  return give(__func__, completion,
              [&] { return find<Chat>(chat)->reply(conversation, Request(options)); });
}

plait_status plait_completion_get_info(plait_completion completion, plait_completion_info* info) {
  return guard(__func__, [&] {
    const auto self = find<Completion>(completion);
    plait_completion_info facts = {};
    facts.stop_reason = code_of(self->stop_reason);
    write_text(self->text, &facts.text, &facts.text_size);
    facts.ids = self->ids.data();
    facts.id_count = self->ids.size();
    facts.prompt_tokens = self->prompt_tokens;
    facts.cached_tokens = self->cached_tokens;
    write_info(facts, info);
  });
}
