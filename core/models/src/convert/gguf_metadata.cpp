#include "convert/gguf_metadata.h"

#include <algorithm>

#include "convert/arguments.h"
#include "generate/model.h"
#include "model_file.h"
#include "tokenizer/gguf_keys.h"

namespace plait::models {
namespace {

using gguf_keys::full_key;

void add_end_ids(std::vector<TokenId> ids, io::GgufMetadata& metadata) {
  std::vector<std::string> free;
  for (const char* role : {"eom", "eot", "eos"}) {
    const std::string key = full_key(join_text(role, "_token_id"));
    if (!metadata.contains(key)) {
      free.push_back(key);
    } else {
      std::erase(ids, metadata[key].integer());
    }
  }
  if (ids.size() > free.size()) unsupported("in GGUF, an eos_token_id of more than three tokens");
  for (const TokenId id : ids) {
    metadata[free.back()] = std::uint32_t(id);
    free.pop_back();
  }
}

void add_defaults(const GenerationConfig& config, io::GgufMetadata& metadata) {
  const GenerateOptions& defaults = config.defaults;
  if (!defaults.stop.empty()) unsupported("in GGUF, stop_strings");
  const auto set = [&](const char* key, std::optional<double> value) {
    if (value) metadata[join_text("general.sampling.", key)] = static_cast<float>(*value);
  };
  if (defaults.temperature > 0) set("temp", defaults.temperature);
  set("top_p", defaults.top_p);
  set("min_p", defaults.min_p);
  set("penalty_repeat", defaults.repetition_penalty);
  if (defaults.top_k) metadata["general.sampling.top_k"] = std::int32_t(*defaults.top_k);
  if (const auto count = defaults.max_new_tokens) {
    metadata["general.sampling.max_new_tokens"] = std::int32_t(*count);
  }
}

}  // namespace

io::GgufMetadata text_metadata(const std::filesystem::path& folder, const Checkpoint& checkpoint,
                               std::int64_t vocabulary) {
  // With only older files, reading tokenizer.json says what to do.
  const bool has_tokenizer =
      std::ranges::any_of(std::array{"tokenizer.json", "tokenizer.model", "vocab.json"},
                          [&](const char* name) { return is_present(folder / name); });
  io::GgufMetadata metadata = {{full_key("model"), "none"}};
  if (has_tokenizer) {
    if (!is_present(folder / "tokenizer.json")) Tokenizer::load(folder);
    metadata = tokenizer_as_gguf(kConvert, folder, vocabulary);
  }
  GenerationConfig config = read_generation_config(folder, checkpoint, nullptr);
  if (config.refusal) throw Error(*config.refusal);
  if (config.sampling_refusal && config.defaults.temperature > 0)
    throw Error(*config.sampling_refusal);
  std::erase_if(config.end_ids, [&](TokenId id) { return id >= vocabulary; });
  reading(kConvert, folder / "generation_config.json", [&] {
    add_end_ids(config.end_ids, metadata);
    add_defaults(config, metadata);
  });
  return metadata;
}

}  // namespace plait::models
