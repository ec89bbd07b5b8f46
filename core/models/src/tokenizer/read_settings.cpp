// What transformers keeps beside a tokenizer.json: more tokens, their roles, and chat templates.

#include <algorithm>
#include <set>

#include "model_file.h"
#include "tokenizer/json_steps.h"

namespace plait::models {
namespace {

namespace fs = std::filesystem;

void if_present(const fs::path& path, const std::function<void(JsonView root)>& read) {
  if (is_present(path)) reading(kLoadTokenizer, path, [&] { read(JsonFile(path).root()); });
}

/// A token is given as text, or as an object with its text.
std::string_view add_special(JsonView token, Pipeline& pipeline) {
  const std::string_view text =
      (token.is(JsonView::Kind::Object) ? token.at("content") : token).text();
  pipeline.add_token(text, {.is_special = true});
  return text;
}

/// Adds the roles that it reads to `named`, and passes over those that are there.
void read_roles(JsonView json, std::set<std::string>& named, Pipeline& pipeline) {
  for (const JsonView member : json.members()) {
    const std::string key(member.key());
    if (key == "additional_special_tokens" || key == "extra_special_tokens") {
      const bool has_roles = member.is(JsonView::Kind::Object);
      for (const JsonView token : has_roles ? member.members() : member.elements()) {
        const std::string_view text = add_special(token, pipeline);
        if (has_roles) pipeline.roles[std::string(token.key())] = text;
      }
    } else if (key.ends_with("_token") &&
               (member.is(JsonView::Kind::Text) || member.is(JsonView::Kind::Object))) {
      if (named.insert(key).second) pipeline.roles[key] = add_special(member, pipeline);
    }
  }
}

void read_roles_by_id(JsonView config, Pipeline& pipeline) {
  for (const std::string role : {"bos_token", "eos_token", "pad_token"}) {
    const JsonView id = config[role + "_id"];
    if (!id.is(JsonView::Kind::Number) || id.number() < 0) continue;
    if (const auto token = pipeline.token(id.index())) pipeline.roles[role] = *token;
  }
}

void read_listed_templates(JsonView json, Pipeline& pipeline) {
  if (json.is(JsonView::Kind::Text)) {
    pipeline.chat_templates["default"] = json.text();
    return;
  }
  for (const JsonView entry : json.elements()) {
    pipeline.chat_templates[std::string(entry.at("name").text())] = entry.at("template").text();
  }
}

/// Any that there are replace all those that the settings list.
void read_template_files(const fs::path& folder, Pipeline& pipeline) {
  std::map<std::string, std::string> templates;
  const auto read = [&](const std::string& name, const fs::path& path) {
    reading(kLoadTokenizer, path, [&] {
      std::string& source = templates[name] = read_file(path);
      if (!is_utf8(source)) damaged("it is not UTF-8");
      // An editor's byte order mark would begin every prompt.
      if (source.starts_with("\uFEFF")) source.erase(0, 3);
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
  std::set<std::string> named;
  bool is_old = true;
  if_present(folder / "tokenizer_config.json", [&](JsonView config) {
    if (config["split_special_tokens"].flag_or(false))
      unsupported("split_special_tokens as a setting");
    std::vector<JsonView> tokens = config["added_tokens_decoder"].members();
    std::ranges::sort(tokens, {},
                      [](JsonView by_id) { return std::pair(by_id.key().size(), by_id.key()); });
    for (const JsonView token : tokens) read_added_token(token, pipeline);
    is_old = tokens.empty();
    read_roles(config, named, pipeline);
    read_listed_templates(config["chat_template"], pipeline);
  });
  const bool had_roles = !named.empty();
  // The map overrides settings of its own age, and only fills the gaps in newer ones.
  if (is_old) named.clear();
  if_present(folder / "special_tokens_map.json",
             [&](JsonView map) { read_roles(map, named, pipeline); });
  if (!had_roles &&
      named.empty()) {  // as in GPT-2's folder, whose roles transformers knows by heart
    if_present(folder / "config.json",
               [&](JsonView config) { read_roles_by_id(config, pipeline); });
  }
  read_template_files(folder, pipeline);
}

}  // namespace plait::models
