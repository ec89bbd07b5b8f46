#include "tools/python/chat_template.h"

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <plait/message.h>
#include <plait/models/chat_template.h>

#include <algorithm>
#include <vector>

namespace plait::python {
namespace {

using models::ChatTemplate;
using models::JsonValue;

constexpr const char* kOperation = "chat template";
// transformers acts on these, so it would be wrong to take them for variables.
constexpr std::string_view kLackingOptions[] = {"chat_template",   "continue_final_message",
                                                "tokenize",        "padding",
                                                "truncation",      "max_length",
                                                "return_tensors",  "return_assistant_tokens_mask",
                                                "tokenizer_kwargs"};

std::string read_text(nb::handle text) {
  if (!nb::isinstance<nb::str>(text)) refuse_type("a string as a key", text);
  const nb::bytes bytes(text.attr("encode")());
  return {bytes.c_str(), bytes.size()};
}

}  // namespace

JsonValue read_json(nb::handle value, int depth) {
  if (depth > JsonValue::kMaxDepth) {
    fail(ErrorCode::OutOfRange, kOperation, "nested over ", JsonValue::kMaxDepth, " deep");
  }
  if (value.is_none()) return nullptr;
  if (nb::isinstance<nb::bool_>(value)) return nb::cast<bool>(value);
  if (nb::isinstance<nb::float_>(value)) return nb::cast<double>(value);
  if (nb::isinstance<nb::str>(value)) return read_text(value);
  if (nb::isinstance<nb::int_>(value)) {
    if (std::int64_t number = 0; nb::try_cast(value, number)) return number;
    fail(ErrorCode::Unsupported, kOperation, "an integer beyond 64 bits is not supported");
  }
  if (nb::isinstance<nb::dict>(value)) {
    JsonValue::Object members;
    for (const nb::handle key : value) {
      members.emplace_back(read_text(key), read_json(value[key], depth + 1));
    }
    return JsonValue::object(std::move(members));
  }
  // A tuple would print and compare differently from the list that it would become.
  if (!nb::isinstance<nb::list>(value)) {
    refuse_type("a dict, a list, a string, a number or None", value);
  }
  JsonValue::Array elements;
  for (const nb::handle element : value) elements.push_back(read_json(element, depth + 1));
  return JsonValue::array(std::move(elements));
}

nb::object to_python(const JsonValue& json) {
  return std::visit(
      []<class T>(const T& value) -> nb::object {
        if constexpr (std::is_same_v<T, JsonValue::Array>) {
          nb::list list;
          for (const JsonValue& element : value) list.append(to_python(element));
          return list;
        } else if constexpr (std::is_same_v<T, JsonValue::Object>) {
          nb::dict members;
          for (const auto& [key, member] : value) members[nb::cast(key)] = to_python(member);
          return members;
        } else {
          return nb::cast(value);
        }
      },
      json.value());
}

namespace {

template <class Source, auto kRender>
auto render(const Source& self, const nb::sequence& messages, bool add_generation_prompt,
            const std::optional<nb::sequence>& tools, const nb::kwargs& variables) {
  std::vector<models::ChatMessage> list;
  for (const nb::handle message : messages) {
    if (!nb::isinstance<nb::dict>(message)) refuse_type("a dict as a message", message);
    list.emplace_back(read_json(message));
  }
  models::ChatTemplateOptions options = {add_generation_prompt};
  if (tools) options.tools = read_json(nb::list(*tools));
  for (const auto& [key, value] : variables) {
    const std::string name = read_text(key);
    if (std::ranges::count(kLackingOptions, name) > 0 && nb::bool_(value)) {
      fail(ErrorCode::Unsupported, kOperation, "the option ", name, " is not supported");
    }
    options.variables.emplace_back(name, read_json(value));
  }
  return without_gil([&] { return kRender(self, list, options); });
}

using Messages = std::vector<models::ChatMessage>;

std::string text_of(const ChatTemplate& self, const Messages& messages,
                    const models::ChatTemplateOptions& options) {
  return self.render(messages, options).text;
}

std::string chat_text(const models::Tokenizer& self, const Messages& messages,
                      const models::ChatTemplateOptions& options) {
  return self.apply_chat_template(messages, options).text;
}

std::vector<models::TokenId> chat_ids(const models::Tokenizer& self, const Messages& messages,
                                      const models::ChatTemplateOptions& options) {
  return self.encode(self.apply_chat_template(messages, options));
}

template <auto kRender, class Source>
void def_render(nb::class_<Source>& type, const char* name, const char* result, const char* doc) {
  // nanobind would give `variables` no type.
  const std::string dicts = "collections.abc.Sequence[dict[str, typing.Any]]";
  const std::string signature = join_text("def ", name, "(self, messages: ", dicts,
                                          ", add_generation_prompt: bool = False, tools: ", dicts,
                                          " | None = None, **variables: typing.Any) -> ", result);
  type.def(name, render<Source, kRender>, "messages"_a, "add_generation_prompt"_a = false,
           "tools"_a = nb::none(), "variables"_a, nb::sig(signature.c_str()), doc);
}

}  // namespace

void bind_chat_template(nb::module_& models, nb::class_<models::Tokenizer>& tokenizer) {
  nb::class_<ChatTemplate> type(models, "ChatTemplate",
                                "A model's Jinja template. Threads may share one.");
  type.def(nb::init<std::string_view>(), "source"_a);
  def_render<text_of>(type, "render", "str", "The conversation as the model reads it.");
  def_render<chat_text>(tokenizer, "apply_chat_template", "str", "Renders the model's template.");
  def_render<chat_ids>(tokenizer, "encode_chat", "list[int]",
                       "The ids of the rendered chat. Special tokens in messages are plain text.");
}

}  // namespace plait::python
