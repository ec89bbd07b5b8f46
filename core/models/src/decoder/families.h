#pragma once

// The families, and what their readers share. A new one is a file in families/ and a name here.

#include "checkpoint.h"
#include "decoder/description.h"

namespace plait::models {

extern const Family kGpt2, kLlama, kMistral, kQwen2, kQwen3, kGemma2, kGemma3, kPhi3;

/// The first with an architecture stands for it in GGUF.
inline constexpr const Family* kFamilies[] = {&kGpt2,  &kLlama,  &kMistral, &kQwen2,
                                              &kQwen3, &kGemma2, &kGemma3,  &kPhi3};

DecoderDescription describe_gguf(const Checkpoint& checkpoint, const io::GgufFile& file);

/// These check what they read against the limits, and against what `model` has so far.
void read_layers(const Settings& settings, std::string_view key, DecoderDescription& model);
void read_heads(const Settings& settings, std::string_view heads, std::string_view groups,
                std::string_view head_size, DecoderDescription& model);

/// The keys of config.json that all but GPT-2 have. What `model` holds are the defaults.
void read_llama_sizes(const Settings& config, DecoderDescription& model);
/// Those, the activation and the rope.
void read_like_llama(const Settings& config, DecoderDescription& model);
/// Honours `attention_bias`.
void read_attention_bias(const Settings& config, DecoderDescription& model);
/// Gives `window` to the layers that `layer_types` names, or without that key, `slides` does.
void read_windows(const Settings& config, std::int64_t window,
                  const std::function<bool(std::int64_t layer)>& slides, DecoderDescription& model);
/// For a key whose null means none, and so differs from its default. None is 0.
std::int64_t window_or(const Settings& config, std::int64_t fallback);

}  // namespace plait::models
