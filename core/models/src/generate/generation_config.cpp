#include <algorithm>

#include "generate/model.h"
#include "model_file.h"

namespace plait::models {
namespace {

using Setting = std::pair<std::string_view, std::string_view>;

// What transformers can do and plait cannot, each with the value at which it does nothing.
constexpr Setting kLacking[] = {{"num_beams", "1"},
                                {"num_return_sequences", "1"},
                                {"min_length", "0"},
                                {"min_new_tokens", "0"},
                                {"no_repeat_ngram_size", "0"},
                                {"encoder_no_repeat_ngram_size", "0"},
                                {"encoder_repetition_penalty", "1"},
                                {"penalty_alpha", "0"},
                                {"guidance_scale", "1"},
                                {"token_healing", "false"},
                                {"bad_words_ids", "[]"},
                                {"force_words_ids", "[]"},
                                {"suppress_tokens", "[]"},
                                {"begin_suppress_tokens", "[]"},
                                {"sequence_bias", "[]"},
                                {"forced_bos_token_id", "null"},
                                {"forced_eos_token_id", "null"},
                                {"exponential_decay_length_penalty", "null"},
                                {"dola_layers", "null"},
                                {"watermarking_config", "null"}};
constexpr Setting kLackingInSampling[] = {
    {"typical_p", "1"}, {"epsilon_cutoff", "0"}, {"eta_cutoff", "0"}, {"top_h", "null"}};

// The files of older converters name only one end token, and llama.cpp knows these by sight.
constexpr const char* kEndsOfTurn[] = {"<|eot_id|>",     "<|eom_id|>",    "<|im_end|>",
                                       "<|end|>",        "<end_of_turn>", "<|endoftext|>",
                                       "<|end_of_text|>"};

std::optional<Error> refusal_of(const Settings& settings, std::span<const Setting> lacking) try {
  for (const auto& [key, harmless] : lacking) settings.require(key, harmless);
  return {};
} catch (const Error& error) {
  return error;
}

GenerateOptions read_defaults(const Settings& settings, const char* temperature,
                              const char* penalty) {
  GenerateOptions options;
  const auto share = [&](const char* key) -> std::optional<double> {
    if (!settings[key]) return {};
    if (settings.number(key) > 1) settings.refuse(key, "must be from 0 to 1");
    return settings.number(key);
  };
  if (settings["max_new_tokens"]) options.max_new_tokens = settings.count("max_new_tokens");
  if (temperature != nullptr) options.temperature = settings.number(temperature, 1);
  // Files made for vLLM or llama.cpp turn it off with -1.
  if (const JsonView top_k = settings["top_k"]) {
    options.top_k =
        top_k.is(JsonView::Kind::Number) && top_k.number() == -1 ? 0 : settings.count("top_k");
  }
  options.top_p = share("top_p");
  options.min_p = share("min_p");
  if (settings[penalty]) options.repetition_penalty = settings.positive(penalty);
  for (const JsonView text : settings.list("stop_strings", JsonView::Kind::Text)) {
    if (!text.text().empty()) options.stop.emplace_back(text.text());
  }
  return options;
}

void add_end_ids(const Settings& settings, const char* key, std::vector<TokenId>& ids) {
  for (const JsonView id : settings.list(key, JsonView::Kind::Number)) {
    if (id.number() >= 0 && id.number() <= INT32_MAX)
      ids.push_back(static_cast<TokenId>(id.number()));
  }
}

}  // namespace

GenerationConfig read_generation_config(const std::filesystem::path& path,
                                        const Checkpoint& checkpoint, const Tokenizer* tokenizer) {
  GenerationConfig config;
  std::vector<TokenId>& ends = config.end_ids;
  const Settings& own = checkpoint.settings();
  if (checkpoint.gguf()) {
    const Settings settings = own.prefixed("general.sampling.");
    config.defaults =
        read_defaults(settings, settings["temp"] ? "temp" : nullptr, "penalty_repeat");
    for (const char* key : {"eos_token_id", "eot_token_id", "eom_token_id"}) {
      add_end_ids(own.prefixed("tokenizer.ggml."), key, ends);
    }
    for (const char* token : kEndsOfTurn) {
      const auto id = tokenizer != nullptr ? tokenizer->token_to_id(token) : std::nullopt;
      if (id && tokenizer->is_special(*id)) ends.push_back(*id);
    }
  } else {
    const std::filesystem::path file = path / "generation_config.json";
    const Settings settings = is_present(file) ? Settings(kLoadModel, file) : own;
    config.defaults =
        read_defaults(settings, settings.flag("do_sample", false) ? "temperature" : nullptr,
                      "repetition_penalty");
    config.refusal = refusal_of(settings, kLacking);
    config.sampling_refusal = refusal_of(settings, kLackingInSampling);
    add_end_ids(settings["eos_token_id"] ? settings : own, "eos_token_id", ends);
    const auto id = tokenizer != nullptr ? tokenizer->special_token_id("eos_token") : std::nullopt;
    if (id) ends.push_back(*id);
  }
  std::ranges::sort(ends);
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
  return config;
}

}  // namespace plait::models
