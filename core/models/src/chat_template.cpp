#include <plait/models/chat_template.h>
#include <plait/models/tokenizer.h>

#include <plait/utf8.h>
#include "template/syntax.h"

namespace plait::models {
namespace {

using jinja::Value;

enum class Origin { Template, Data, Message };

Value read_text(const std::string& text, Origin origin) {
  if (!is_utf8(text)) jinja::reject(quote(text), " is not UTF-8");
  return Value(jinja::Text(text, origin != Origin::Template));
}

Value read(const JsonValue& json, Origin origin) {
  const jinja::Deeper deeper(JsonValue::kMaxDepth + 1);
  const JsonValue::Variant& value = json.value();
  if (const auto* flag = std::get_if<bool>(&value)) return Value::boolean(*flag);
  if (const auto* number = std::get_if<std::int64_t>(&value)) return Value::integer(*number);
  if (const auto* number = std::get_if<double>(&value)) return Value::real(*number);
  if (const auto* text = std::get_if<std::string>(&value)) return read_text(*text, origin);
  const Origin inner = std::min(origin, Origin::Data);
  jinja::Values items;
  if (const auto* array = std::get_if<JsonValue::Array>(&value)) {
    for (const JsonValue& element : *array) items.push_back(read(element, inner));
    return Value(std::move(items));
  }
  const auto* object = std::get_if<JsonValue::Object>(&value);
  if (!object) return Value::none();
  std::map<std::string_view, std::size_t> places;
  for (const auto& [key, member] : *object) {
    const auto [place, is_new] = places.try_emplace(key, items.size() + 1);
    if (is_new) items.insert(items.end(), {read_text(key, inner), Value()});
    const bool is_role = origin == Origin::Message && key == "role";
    items[place->second] = read(member, is_role ? Origin::Template : inner);
  }
  return Value(std::move(items), jinja::Kind::Dict);
}

jinja::Variables read_variables(const std::vector<ChatMessage>& messages,
                                const ChatTemplateOptions& options) {
  jinja::Values list;
  for (const ChatMessage& message : messages) list.push_back(read(message.json(), Origin::Message));
  jinja::Variables variables = {{"documents", Value::none()}};
  for (const auto& [name, json] : options.variables) {
    variables[name] = read(json, name == "documents" ? Origin::Data : Origin::Template);
  }
  const auto add = [&](const char* name, const Value& value) {
    if (!variables.emplace(name, value).second) {
      jinja::reject(name, " has an argument of its own, and cannot be among the variables");
    }
  };
  add("messages", Value(std::move(list)));
  add("tools", read(options.tools, Origin::Data));
  add("add_generation_prompt", Value::boolean(options.add_generation_prompt));
  return variables;
}

std::vector<TextRange> data_ranges(const jinja::Text& text) {
  std::vector<TextRange> ranges;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (!text.is_data(at)) continue;
    if (ranges.empty() || ranges.back().end != at) ranges.push_back({at, at});
    ++ranges.back().end;
  }
  return ranges;
}

}  // namespace

ChatMessage::ChatMessage(std::string role, JsonValue content, JsonValue::Object more) {
  more.emplace(more.begin(), "content", std::move(content));
  more.emplace(more.begin(), "role", std::move(role));
  json_ = JsonValue::object(std::move(more));
}

struct ChatTemplate::State {
  jinja::Node root;
};

ChatTemplate::ChatTemplate(std::string_view source) {
  const ChatTemplateOptions defaults;
  jinja::Budget budget(defaults.max_steps, defaults.max_bytes);
  if (source.size() > jinja::kMaxSourceBytes) {
    jinja::stop(ErrorCode::OutOfRange, "the source has over ", jinja::kMaxSourceBytes, " bytes");
  }
  if (!is_utf8(source)) jinja::stop(ErrorCode::Parse, "the source is not UTF-8");
  State state = {jinja::parse(source)};
  jinja::resolve(state.root);
  state_ = std::make_shared<State>(std::move(state));
}

RenderedChat ChatTemplate::render(const std::vector<ChatMessage>& messages,
                                  const ChatTemplateOptions& options) const {
  jinja::Budget budget(options.max_steps, options.max_bytes);
  const jinja::Text text = jinja::evaluate(state_->root, read_variables(messages, options));
  return {std::string(text.view()), data_ranges(text)};
}

RenderedChat Tokenizer::apply_chat_template(const std::vector<ChatMessage>& messages,
                                            const ChatTemplateOptions& options) const {
  const bool has_tools = !std::holds_alternative<std::nullptr_t>(options.tools.value());
  const auto source = chat_templates().find(
      has_tools && chat_templates().contains("tool_use") ? "tool_use" : "default");
  if (source == chat_templates().end()) {
    fail(ErrorCode::InvalidArgument, "apply_chat_template",
         "the tokenizer's files have no default chat template; give one to ChatTemplate");
  }
  ChatTemplateOptions all = options;
  all.variables.insert(all.variables.begin(), special_tokens().begin(), special_tokens().end());
  return ChatTemplate(source->second).render(messages, all);
}

}  // namespace plait::models
