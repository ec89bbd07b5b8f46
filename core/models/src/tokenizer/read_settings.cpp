// What transformers keeps beside a tokenizer.json: more tokens, their roles, and chat templates.

#include <algorithm>

#include "model_file.h"
#include "tokenizer/json_steps.h"

namespace plait::models {
namespace {

namespace fs = std::filesystem;

void if_present(const fs::path& path, const std::function<void(Json root)>& read) {
  if (is_present(path)) reading(kLoadTokenizer, path, [&] { read(JsonFile(path).root()); });
}

/// A token is given as text, or as an object with its text.
std::string_view add_special(Json token, Pipeline& pipeline) {
  const std::string_view text = (token.is(Json::Kind::Object) ? token.at("content") : token).text();
  pipeline.add_token(text, {.is_special = true});
  return text;
}

/// Whether it names any.
bool read_roles(Json json, Pipeline& pipeline) {
  bool names_any = false;
  for (const Json member : json.members()) {
    const std::string key(member.key());
    if (key == "additional_special_tokens" || key == "extra_special_tokens") {
      const bool has_roles = member.is(Json::Kind::Object);
      for (const Json token : has_roles ? member.members() : member.elements()) {
        const std::string_view text = add_special(token, pipeline);
        if (has_roles) pipeline.roles[std::string(token.key())] = text;
      }
    } else if (key.ends_with("_token") &&
               (member.is(Json::Kind::Text) || member.is(Json::Kind::Object))) {
      pipeline.roles[key] = add_special(member, pipeline);
      names_any = true;
    }
  }
  return names_any;
}

void read_roles_by_id(Json config, Pipeline& pipeline) {
  for (const std::string role : {"bos_token", "eos_token", "pad_token"}) {
    const Json id = config[role + "_id"];
    if (!id.is(Json::Kind::Number) || id.number() < 0) continue;
    if (const auto token = pipeline.token(id.index())) pipeline.roles[role] = *token;
  }
}

void read_listed_templates(Json json, Pipeline& pipeline) {
  if (json.is(Json::Kind::Text)) {
    pipeline.chat_templates["default"] = json.text();
    return;
  }
  for (const Json entry : json.elements()) {
    pipeline.chat_templates[std::string(entry.at("name").text())] = entry.at("template").text();
  }
}

/// Any that there are replace all those that the settings list.
void read_template_files(const fs::path& folder, Pipeline& pipeline) {
  std::map<std::string, std::string> templates;
  const auto read = [&](const std::string& name, const fs::path& path) {
    reading(kLoadTokenizer, path, [&] {
      if (!is_utf8(templates[name] = read_file(path))) damaged("it is not UTF-8");
    });
  };
  if (is_present(folder / "chat_template.jinja")) read("default", folder / "chat_template.jinja");
  std::error_code absent;
  for (const auto& file : fs::directory_iterator(folder / "additional_chat_templates", absent)) {
    if (file.path().extension() == ".jinja") read(file.path().stem(), file.path());
  }
  if (!templates.empty()) pipeline.chat_templates = std::move(templates);
}

}  // namespace

void read_tokenizer_settings(const fs::path& folder, Pipeline& pipeline) {
  bool has_roles = false;
  bool lists_tokens = false;
  if_present(folder / "tokenizer_config.json", [&](Json config) {
    if (config["split_special_tokens"].flag_or(false))
      unsupported("split_special_tokens as a setting");
    std::vector<Json> tokens = config["added_tokens_decoder"].members();
    std::ranges::sort(tokens, {},
                      [](Json by_id) { return std::pair(by_id.key().size(), by_id.key()); });
    for (const Json token : tokens) read_added_token(token, pipeline);
    lists_tokens = !tokens.empty();
    has_roles = read_roles(config, pipeline);
    read_listed_templates(config["chat_template"], pipeline);
  });
  // The older file overrides settings of its own age, and only fills the gaps in newer ones.
  const auto newer_roles = lists_tokens ? pipeline.roles : decltype(pipeline.roles)();
  if_present(folder / "special_tokens_map.json",
             [&](Json map) { has_roles |= read_roles(map, pipeline); });
  for (const auto& [role, token] : newer_roles) pipeline.roles[role] = token;
  if (!has_roles) {  // as in GPT-2's folder, whose roles transformers knows by heart
    if_present(folder / "config.json", [&](Json config) { read_roles_by_id(config, pipeline); });
  }
  read_template_files(folder, pipeline);
}

}  // namespace plait::models
