#include "tokenizers.h"

#include <plait/factories.h>

namespace plait::c {
namespace {

using models::JsonValue;

template <class T>
const T& as(const JsonValue& json, const char* demand) {
  if (const T* value = std::get_if<T>(&json.value())) return *value;
  refuse(ErrorCode::InvalidArgument, demand);
}

}  // namespace

models::RenderedChat render(const models::Tokenizer& tokenizer, const char* conversation,
                            std::uint32_t flags) {
  check_flags(flags, PLAIT_ADD_GENERATION_PROMPT);
  const JsonValue json = JsonValue::parse(text_of(conversation, "conversation"));
  const JsonValue* list = &json;
  models::ChatTemplateOptions options = {.add_generation_prompt = flags != 0};
  if (const auto* members = std::get_if<JsonValue::Object>(&json.value())) {
    for (const auto& [key, value] : *members) {
      if (key == "messages") {
        list = &value;
      } else if (key == "tools") {
        options.tools = value;
      } else if (key == "variables") {
        options.variables = as<JsonValue::Object>(value, "\"variables\" must be an object");
      } else {
        refuse(ErrorCode::InvalidArgument, "the conversation has the key ", quote(key),
               ", but takes only \"messages\", \"tools\" and \"variables\"");
      }
    }
  }
  const auto& messages = as<JsonValue::Array>(
      *list, "the conversation must be an array of messages, or have one as \"messages\"");
  // A template may pass over what has no role, and so render nothing.
  for (const JsonValue& message : messages) {
    as<JsonValue::Object>(message,
                          "each message must be an object, with a \"role\" and a \"content\"");
  }
  return tokenizer.apply_chat_template(
      std::vector<models::ChatMessage>(messages.begin(), messages.end()), options);
}

}  // namespace plait::c

using namespace plait;
using namespace plait::c;
using models::Tokenizer;

plait_status plait_tokenizer_load(const char* path, plait_tokenizer* tokenizer) {
  return give(__func__, tokenizer, [&] { return Tokenizer::load(text_of(path, "path")); });
}

plait_status plait_encode(plait_tokenizer tokenizer, const char* text, uint64_t size,
                          uint32_t flags, plait_tensor* ids) {
  return give(__func__, ids, [&] {
    check_flags(flags, PLAIT_ADD_NO_SPECIAL_TOKENS | PLAIT_SPLIT_SPECIAL_TOKENS);
    const models::EncodeOptions options = {
        .add_special_tokens = (flags & PLAIT_ADD_NO_SPECIAL_TOKENS) == 0,
        .split_special_tokens = (flags & PLAIT_SPLIT_SPECIAL_TOKENS) != 0};
    return from_values(find<Tokenizer>(tokenizer)->encode(text_of(text, size, "text"), options));
  });
}

plait_status plait_decode(plait_tokenizer tokenizer, const int32_t* ids, uint64_t count,
                          uint32_t flags, plait_text* text) {
  return give(__func__, text, [&] {
    check_flags(flags, PLAIT_SKIP_SPECIAL_TOKENS);
    return find<Tokenizer>(tokenizer)->decode(array_of(ids, count, "ids"),
                                              {.skip_special_tokens = flags != 0});
  });
}

plait_status plait_apply_chat_template(plait_tokenizer tokenizer, const char* conversation,
                                       uint32_t flags, plait_text* text) {
  return give(__func__, text,
              [&] { return render(*find<Tokenizer>(tokenizer), conversation, flags).text; });
}

plait_status plait_encode_chat(plait_tokenizer tokenizer, const char* conversation, uint32_t flags,
                               plait_tensor* ids) {
  return give(__func__, ids, [&] {
    const auto self = find<Tokenizer>(tokenizer);
    return from_values(self->encode(render(*self, conversation, flags)));
  });
}
