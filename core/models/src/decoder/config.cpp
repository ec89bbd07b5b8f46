// The settings that families share.

#include <cmath>

#include "decoder/families.h"

namespace plait::models {
namespace {

std::optional<std::int64_t> if_set(std::int64_t size) {
  return size > 0 ? std::optional(size) : std::nullopt;
}

}  // namespace

void read_layers(const Settings& settings, std::string_view key, DecoderDescription& model) {
  const std::int64_t count = settings.size(key, if_set(std::ssize(model.layers)));
  if (count > DecoderDescription::kMostLayers) {
    settings.refuse(key, join_text("the limit is ", DecoderDescription::kMostLayers),
                    ErrorCode::Unsupported);
  }
  model.layers.assign(count, {.attention_scale = 1 / std::sqrt(model.head_size)});
}

void read_heads(const Settings& settings, std::string_view heads, std::string_view groups,
                std::string_view head_size, DecoderDescription& model) {
  model.heads = settings.size(heads, if_set(model.heads));
  model.groups =
      settings.size(groups, settings.has(groups) || model.groups == 0 ? model.heads : model.groups);
  if (model.heads % model.groups != 0) {
    settings.refuse(groups, join_text("must divide the ", model.heads, " heads"));
  }
  if (model.head_size == 0 && !settings[head_size] && model.width % model.heads != 0) {
    settings.refuse(heads, join_text("must divide the width, ", model.width));
  }
  model.rotated = model.head_size =
      settings.size(head_size, if_set(model.head_size).value_or(model.width / model.heads));
  if (model.head_size > DecoderDescription::kLargestHead ||
      (model.head_size % 2 != 0 && !model.family->is_gpt2)) {
    settings.refuse(settings[head_size] ? head_size : heads,
                    join_text("the size of a head must be even, and at most ",
                              DecoderDescription::kLargestHead));
  }
}

void read_llama_sizes(const Settings& config, DecoderDescription& model) {
  model.vocabulary = config.size("vocab_size", if_set(model.vocabulary));
  model.context = config.size("max_position_embeddings", model.context);
  model.width = config.size("hidden_size", if_set(model.width));
  model.inner = config.size("intermediate_size", if_set(model.inner));
  read_heads(config, "num_attention_heads", "num_key_value_heads", "head_dim", model);
  read_layers(config, "num_hidden_layers", model);
  model.eps = config.number("rms_norm_eps", model.eps);
}

void read_attention_bias(const Settings& config, DecoderDescription& model) {
  if (!config.flag("attention_bias", false)) return;
  model.biased.insert({"attn_q", "attn_k", "attn_v", "attn_output"});
}

void read_windows(const Settings& config, std::int64_t window,
                  const std::function<bool(std::int64_t layer)>& slides,
                  DecoderDescription& model) {
  const std::vector<JsonView> types = config.list("layer_types", JsonView::Kind::Text);
  if (config["layer_types"] && types.size() != model.layers.size()) {
    config.refuse("layer_types", join_text("must have ", model.layers.size(), " entries"));
  }
  for (std::int64_t i = 0; i < std::ssize(model.layers); ++i) {
    if (types.empty() ? !slides(i) : types[i].text() == "full_attention") continue;
    if (!types.empty() && (types[i].text() != "sliding_attention" || window == 0)) {
      config.refuse("layer_types",
                    "plait implements only full_attention, and sliding_attention with a "
                    "sliding_window, not " +
                        quote(types[i].text()),
                    ErrorCode::Unsupported);
    }
    model.layers[i].window = window;
  }
}

std::int64_t window_or(const Settings& config, std::int64_t fallback) {
  return config.size("sliding_window", config.has("sliding_window") ? 0 : fallback);
}

}  // namespace plait::models
