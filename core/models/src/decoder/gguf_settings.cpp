// A GGUF file's description, as llama.cpp understands it.

#include <algorithm>
#include <cmath>

#include "decoder/families.h"
#include "decoder/gguf_form.h"
#include "decoder/rope.h"

namespace plait::models {
namespace {

using Scaling = Rope::Scaling;

const Family& family_of(const Settings& metadata) {
  constexpr const char* kKey = "general.architecture";
  std::vector<std::string_view> names;
  for (const Family* family : kFamilies) {
    if (std::ranges::count(names, family->architecture) == 0) names.push_back(family->architecture);
  }
  if (!metadata[kKey]) metadata.refuse(kKey, "a model needs one");
  return **std::ranges::find(kFamilies, metadata.choice(kKey, names), &Family::architecture);
}

std::vector<float> read_divisors(const Checkpoint& checkpoint, const std::string& name,
                                 std::int64_t pairs) {
  std::vector<float> divisors = checkpoint.floats(name, {pairs}).to_vector<float>();
  if (!std::ranges::all_of(divisors, [](float value) { return value > 0; })) {
    checkpoint.refuse(name, "must hold positive numbers");
  }
  return divisors;
}

void read_rope(const Checkpoint& checkpoint, const Settings& keys, DecoderDescription& model) {
  model.rotated = keys.size("dimension_count", model.head_size);
  if (model.rotated > model.head_size || model.rotated % 2 != 0) {
    keys.refuse("dimension_count", join_text("must be even, and at most ", model.head_size));
  }
  Rope& rope = model.rope;
  rope.theta = keys.positive("freq_base", 10000);
  rope.original_context = keys.size("scaling.original_context_length", model.context);
  rope.magnitude = keys.positive("scaling.attn_factor", 1);
  const std::string_view type = keys.choice("scaling.type", {"linear", "none", "yarn", "longrope"});
  const double factor = keys.number("scaling.factor", keys.number("scale_linear", 0));
  if (type != "none" && factor != 0 && factor != 1) {
    rope.factor = factor;
    rope.scaling = type == "yarn" ? Scaling::Yarn : Scaling::Linear;
  }
  if (rope.scaling == Scaling::Yarn) {
    keys.require("scaling.yarn_log_multiplier", "0");
    keys.require("scaling.yarn_ext_factor", "1");
    rope.truncates = keys.flag("scaling.yarn_truncate", true);
    rope.fast_turns = keys.positive("scaling.yarn_beta_fast", rope.fast_turns);
    rope.slow_turns = keys.positive("scaling.yarn_beta_slow", rope.slow_turns);
    rope.magnitude =
        keys.positive("scaling.yarn_attn_factor", rope.magnitude * yarn_magnitude(factor));
  }
  apply_factor(rope, model);

  const bool is_long = checkpoint.has("rope_factors_long.weight");
  if (!is_long && !checkpoint.has("rope_freqs.weight")) return;
  if (rope.scaling != Scaling::None) {
    keys.refuse("scaling.factor", "the file lists a factor for each pair too",
                ErrorCode::Unsupported);
  }
  const std::int64_t pairs = model.rotated / 2;
  rope.scaling = is_long ? Scaling::Long : Scaling::Listed;
  rope.divisors =
      read_divisors(checkpoint, is_long ? "rope_factors_short.weight" : "rope_freqs.weight", pairs);
  if (is_long) rope.long_divisors = read_divisors(checkpoint, "rope_factors_long.weight", pairs);
}

std::vector<bool> read_sliding_layers(const Settings& keys, const io::GgufFile& file,
                                      const DecoderDescription& model) {
  constexpr const char* kKey = "sliding_window_pattern";
  if (!keys[kKey].is(JsonView::Kind::Array)) {
    return gguf_sliding_layers(model, keys.count(kKey, usual_gguf_period(*model.family)));
  }
  const io::GgufValue& list =
      file.metadata().at(join_text(model.family->architecture, ".attention.", kKey));
  if (list.size() != model.layers.size()) keys.refuse(kKey, "must have an entry for each block");
  std::vector<bool> slides(list.size());
  for (std::size_t i = 0; i < slides.size(); ++i) {
    slides[i] = list.at(i) == true || list.at(i).integer().value_or(0) != 0;
  }
  return slides;
}

void read_attention(const Settings& keys, const io::GgufFile& file, DecoderDescription& model) {
  keys.require("causal", "true");
  for (const char* key : {"max_alibi_bias", "clamp_kqv"}) keys.require(key, "0");
  keys.require("value_length", std::to_string(model.head_size));
  const std::int64_t window = keys.count("sliding_window", model.family == &kGemma2 ? 4096 : 0);
  const std::vector<bool> slides = read_sliding_layers(keys, file, model);
  const double scale = keys.number("scale", 0);
  for (std::size_t i = 0; i < slides.size(); ++i) {
    model.layers[i] = {slides[i] ? window : 0, scale > 0 ? scale : gguf_attention_scale(model)};
  }
}

/// A tensor that is left over, such as an expert, would have changed the result.
void check_all_are_used(const Checkpoint& checkpoint, const io::GgufFile& file,
                        const DecoderDescription& model) {
  std::set<std::string> used = {"rope_freqs.weight", "rope_factors_long.weight",
                                "rope_factors_short.weight"};
  for_each_tensor(model, [&](const DecoderTensor& tensor) { used.insert(tensor.name); });
  for (const io::GgufEntry& entry : file.entries()) {
    if (used.contains(entry.name)) continue;
    checkpoint.refuse(quote(entry.name),
                      join_text("has no place in the ", model.family->architecture,
                                " model that the settings describe"),
                      ErrorCode::Unsupported);
  }
}

}  // namespace

double gguf_attention_scale(const DecoderDescription& model) {
  // The files of the two 27B Gemmas do not give their scale: they are known by their depth.
  const bool is_27b =
      model.family->is_gemma && model.layers.size() == (model.family == &kGemma2 ? 46 : 62);
  return 1 /
         std::sqrt(is_27b ? std::max<std::int64_t>(model.width / model.heads, 1) : model.head_size);
}

std::int64_t usual_gguf_period(const Family& family) {
  return &family == &kGemma2 ? 2 : &family == &kGemma3 ? 6 : 0;
}

std::vector<bool> gguf_sliding_layers(const DecoderDescription& model, std::int64_t period) {
  std::vector<bool> slides(model.layers.size(), true);
  for (std::int64_t i = period - 1; period > 0 && i < std::ssize(slides); i += period)
    slides[i] = false;
  return slides;
}

DecoderDescription describe_gguf(const Checkpoint& checkpoint, const io::GgufFile& file) {
  const Family& family = family_of(checkpoint.settings());
  const Settings keys = checkpoint.settings().prefixed(join_text(family.architecture, "."));
  DecoderDescription model = {.family = &family};
  keys.require("expert_count", "0");
  const Dims table = checkpoint.sizes("token_embd.weight");
  model.vocabulary = table.empty() ? 1 : std::clamp<std::int64_t>(table[0], 1, 1 << 30);
  model.context =
      checkpoint.settings().size(kWholeContextKey, keys.size("context_length", 1 << 30));
  model.width = keys.size("embedding_length");
  model.inner = keys.size("feed_forward_length");
  read_heads(keys.prefixed("attention."), "head_count", "head_count_kv", "key_length", model);
  read_layers(keys, "block_count", model);
  read_attention(keys.prefixed("attention."), file, model);
  model.eps = keys.number(family.is_gpt2 ? "attention.layer_norm_epsilon"
                                         : "attention.layer_norm_rms_epsilon");
  if (family.is_gpt2 || family.is_gemma) model.activation = nn::Activation::GeluTanh;
  model.attention_cap = keys.number("attn_logit_softcapping", &family == &kGemma2 ? 50 : 0);
  model.logit_cap = keys.number("final_logit_softcapping", &family == &kGemma2 ? 30 : 0);
  model.rotated = 0;
  if (!family.is_gpt2) read_rope(checkpoint, keys.prefixed("rope."), model);
  if (&family == &kGemma3)
    model.window_rope = {.theta = keys.positive("rope.freq_base_swa", 10000)};
  model.is_interleaved = family.is_interleaved_in_gguf;
  model.is_tied = !checkpoint.has("output.weight");
  for (const char* name : {"attn_qkv", "attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate",
                           "ffn_up", "ffn_down"}) {
    if (checkpoint.has(join_text("blk.0.", name, ".bias"))) model.biased.insert(name);
  }
  check_all_are_used(checkpoint, file, model);
  return model;
}

}  // namespace plait::models
