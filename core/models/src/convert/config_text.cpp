#include "convert/config_text.h"

#include <algorithm>
#include <vector>

namespace plait::models {
namespace {

constexpr std::string_view kSpace = " \t\r\n";

struct Member {
  /// With its quotes.
  std::string_view key;
  std::string value;
};

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

/// `object` starts with its brace.
std::vector<Member> members_of(std::string_view object) {
  std::vector<Member> members;
  std::string_view key;
  bool in_text = false;
  for (std::size_t at = 1, start = 1, depth = 1; depth > 0 && at < object.size(); ++at) {
    const char c = object[at];
    if (c == '\\') ++at;
    if (c == '"') in_text = !in_text;
    if (in_text) continue;
    if (depth == 1 && (c == ':' || c == ',' || c == '}')) {
      const std::string_view part = trimmed(object.substr(start, at - start));
      start = at + 1;
      if (c == ':') {
        key = part;
      } else if (!part.empty()) {
        members.push_back({key, std::string(part)});
      }
    }
    if (c == '{' || c == '[') ++depth;
    if (c == '}' || c == ']') --depth;
  }
  return members;
}

bool is_dtype(const Member& member) {
  return member.key == R"("dtype")" || member.key == R"("torch_dtype")";
}

/// That of one part of a model, such as `text_config`.
bool is_config(const Member& member) {
  return member.value.starts_with('{') &&
         (member.key.ends_with(R"(_config")") ||
          member.value.find(R"("model_type")") != std::string::npos);
}

/// Laid out as transformers writes it.
std::string change_object(std::string_view object, const ConfigChanges& changes,
                          const std::string& indent) {
  std::vector<Member> members = members_of(object);
  constexpr std::string_view kQuantization = R"("quantization_config")";
  std::erase_if(members, [&](const Member& member) { return member.key == kQuantization; });
  const bool is_outermost = indent.empty();
  for (Member& member : members) {
    if (is_config(member)) member.value = change_object(member.value, changes, indent + "  ");
    const bool is_floating = is_outermost || member.value.find("float") != std::string::npos;
    if (changes.dtype && is_dtype(member) && is_floating) {
      member.value = json_string(*changes.dtype);
    }
  }
  if (is_outermost && changes.dtype && std::ranges::none_of(members, is_dtype)) {
    members.push_back({R"("dtype")", json_string(*changes.dtype)});
  }
  if (is_outermost && changes.quantization) {
    members.push_back({kQuantization, *changes.quantization});
  }
  if (members.empty()) return "{}";
  std::string text;
  for (const auto& [key, value] : members) {
    text.append(text.empty() ? "{\n  " : ",\n  ").append(indent).append(key).append(": ") += value;
  }
  return text + '\n' + indent + '}';
}

}  // namespace

std::string change_config(std::string_view text, const ConfigChanges& changes) {
  return change_object(text.substr(text.find('{')), changes, "") + '\n';
}

std::string json_string(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string result = "\"";
  for (const char c : text) {
    const auto code = static_cast<unsigned char>(c);
    if (code < ' ') {
      result.append("\\u00").append({kDigits[code / 16], kDigits[code % 16]});
    } else {
      result.append(c == '"' || c == '\\' ? 1 : 0, '\\') += c;
    }
  }
  return result + '"';
}

}  // namespace plait::models
