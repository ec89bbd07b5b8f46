#include "decoder/gguf_form.h"

#include <algorithm>

#include "decoder/families.h"
#include "decoder/rope.h"
#include "model_file.h"

namespace plait::models {
namespace {

using Scaling = Rope::Scaling;

class FormWriter {
 public:
  explicit FormWriter(const DecoderDescription& model) : model_(model), family_(*model.family) {}

  GgufForm write() {
    check();
    form_.metadata["general.architecture"] = std::string(family_.architecture);
    set_size("vocab_size", model_.vocabulary);
    set_size("embedding_length", model_.width);
    set_size("feed_forward_length", model_.inner);
    set_size("block_count", std::ssize(model_.layers));
    set_size("attention.head_count", model_.heads);
    set_size("attention.head_count_kv", model_.groups);
    set_size("attention.key_length", model_.head_size);
    set_size("attention.value_length", model_.head_size);
    set_number(
        family_.is_gpt2 ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon",
        model_.eps);
    if (model_.attention_cap > 0) set_number("attn_logit_softcapping", model_.attention_cap);
    if (model_.logit_cap > 0) set_number("final_logit_softcapping", model_.logit_cap);
    write_windows();
    if (!family_.is_gpt2) write_rope(model_.rope);
    for (const DecoderDescription::Layer& layer : model_.layers) {
      form_.query_factors.push_back(layer.attention_scale / gguf_attention_scale(model_));
    }
    return std::move(form_);
  }

 private:
  void refuse_if(bool is_asked_for, std::string_view what) const {
    if (!is_asked_for) return;
    throw Error(ErrorCode::Unsupported,
                join_text("llama.cpp's ", family_.architecture, " cannot have ", what));
  }

  void set(std::string_view key, io::GgufValue value) {
    form_.metadata[join_text(family_.architecture, ".", key)] = std::move(value);
  }
  void set_size(std::string_view key, std::int64_t size) { set(key, std::uint32_t(size)); }
  void set_number(std::string_view key, double number) { set(key, static_cast<float>(number)); }

  bool is_llama() const { return family_.architecture == kLlama.architecture; }

  void check() const {
    constexpr std::size_t kMostLayers = 512;
    refuse_if(model_.layers.size() > kMostLayers, join_text("over ", kMostLayers, " layers"));
    const bool is_gelu = family_.is_gpt2 || family_.is_gemma;
    refuse_if(model_.activation != (is_gelu ? nn::Activation::GeluTanh : nn::Activation::Silu),
              join_text("an activation other than ", is_gelu ? "gelu_pytorch_tanh" : "silu"));
    refuse_if(!is_llama() && !family_.is_gpt2 && model_.biased.contains("attn_output"),
              "attention_bias");
    refuse_if((&family_ == &kQwen2 || &family_ == &kPhi3) &&
                  model_.heads * model_.head_size != model_.width,
              "a head_dim other than hidden_size / num_attention_heads");
    if (&family_ != &kGemma2) return;
    refuse_if(!model_.is_tied, "an lm_head of its own");
    refuse_if(model_.attention_cap == 0, "a null attn_logit_softcapping");
    refuse_if(model_.logit_cap == 0, "a null final_logit_softcapping");
  }

  void write_windows() {
    std::vector<bool> slides;
    std::int64_t window = 0;
    for (const DecoderDescription::Layer& layer : model_.layers) {
      slides.push_back(layer.window > 0);
      window = std::max(window, layer.window);
    }
    form_.context =
        window > 0 && !family_.is_gemma ? std::min(window, model_.context) : model_.context;
    set_size("context_length", form_.context);
    if (form_.context < model_.context)
      form_.metadata[kWholeContextKey] = std::uint32_t(model_.context);
    if (window > 0) set_size("attention.sliding_window", window);
    const bool is_usual = slides == gguf_sliding_layers(model_, usual_gguf_period(family_));
    if (window > 0 ? !is_usual : &family_ == &kGemma2)
      set("attention.sliding_window_pattern", slides);
  }

  void write_rope(const Rope& rope) {
    set_size("rope.dimension_count", model_.rotated);
    set_number("rope.freq_base", rope.theta);
    if (const std::optional<Rope>& own = model_.window_rope) {
      refuse_if(own->scaling != Scaling::None, "a scaled rope in its sliding_attention layers");
      set_number("rope.freq_base_swa", own->theta);
    }
    if (rope.scaling == Scaling::None) return;
    // llama.cpp reads YaRN's other keys only for other architectures.
    const bool is_yarn = rope.scaling == Scaling::Yarn && rope.truncates &&
                         rope.fast_turns == Rope().fast_turns &&
                         rope.slow_turns == Rope().slow_turns;
    const double magnitude = rope.magnitude / (is_yarn ? yarn_magnitude(rope.factor) : 1);
    if (magnitude != 1) {
      refuse_if(model_.window_rope.has_value(), "an attention_factor for only some of its layers");
      set_number("rope.scaling.attn_factor", magnitude);
    }
    if (is_yarn || rope.scaling == Scaling::Long) {
      set_size("rope.scaling.original_context_length", rope.original_context);
    }
    if (is_yarn || rope.scaling == Scaling::Linear) {
      set("rope.scaling.type", is_yarn ? "yarn" : "linear");
      set_number("rope.scaling.factor", rope.factor);
    } else if (rope.scaling == Scaling::Long) {
      refuse_if(!is_llama() && &family_ != &kPhi3, "the rope_type longrope");
      set("rope.scaling.type", "longrope");
      form_.divisors = {{"rope_factors_short.weight", rope.divisors},
                        {"rope_factors_long.weight", rope.long_divisors}};
    } else {
      refuse_if(!is_llama(), rope.scaling == Scaling::Yarn
                                 ? "yarn with its own beta_fast, beta_slow or truncate"
                                 : "the rope_type llama3");
      form_.divisors["rope_freqs.weight"] = rope.divisors;
    }
  }

  const DecoderDescription& model_;
  const Family& family_;
  GgufForm form_;
};

}  // namespace

GgufForm gguf_form(const DecoderDescription& model) { return FormWriter(model).write(); }

}  // namespace plait::models
