#include "decoder/rope.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numbers>

namespace plait::models {
namespace {

using Scaling = Rope::Scaling;

constexpr double kTurn = 2 * std::numbers::pi;

/// The divisor for a speed that is `slowed` of the way from the pair's own to `factor` times less.
float blended(double factor, double slowed) {
  slowed = slowed > 0 ? std::min(slowed, 1.0) : 0;
  return static_cast<float>(1 / (slowed / factor + 1 - slowed));
}

void read_llama3(const Settings& section, std::int64_t pairs, Rope& rope) {
  const double factor = section.positive("factor");
  const double low = section.positive("low_freq_factor");
  const double high = section.positive("high_freq_factor");
  if (high < low) section.refuse("high_freq_factor", "must not be below low_freq_factor");
  rope.scaling = Scaling::Listed;
  for (std::int64_t i = 0; i < pairs; ++i) {
    const double turns = static_cast<double>(rope.original_context) / kTurn *
                         std::pow(rope.theta, -static_cast<double>(i) / static_cast<double>(pairs));
    rope.divisors.push_back(blended(factor, (high - turns) / std::max(high - low, DBL_MIN)));
  }
}

void read_yarn(const Settings& section, Rope& rope) {
  const auto unless_zero = [&](const char* key, double fallback) {
    const double value = section.number(key, 0);
    return value > 0 ? value : fallback;
  };
  rope.scaling = Scaling::Yarn;
  rope.fast_turns = unless_zero("beta_fast", rope.fast_turns);
  rope.slow_turns = unless_zero("beta_slow", rope.slow_turns);
  rope.truncates = section.flag("truncate", true);
  const double own = section.number("mscale", 0);
  const double all = section.number("mscale_all_dim", 0);
  rope.magnitude = section.positive(
      "attention_factor", own > 0 && all > 0
                              ? yarn_magnitude(rope.factor, own) / yarn_magnitude(rope.factor, all)
                              : yarn_magnitude(rope.factor));
}

void read_long(const Settings& section, std::int64_t pairs, Rope& rope) {
  const auto divisors = [&](const char* key) {
    std::vector<float> found;
    for (const JsonView value : section.list(key, JsonView::Kind::Number)) {
      if (value.number() < FLT_MIN || value.number() > FLT_MAX)
        section.refuse(key, "must be positive");
      found.push_back(static_cast<float>(value.number()));
    }
    if (std::ssize(found) != pairs) section.refuse(key, join_text("must list ", pairs, " numbers"));
    return found;
  };
  rope.scaling = Scaling::Long;
  rope.divisors = divisors("short_factor");
  rope.long_divisors = divisors("long_factor");
  const double growth = std::log(std::max(rope.factor, 1.0)) /
                        std::log(std::max<std::int64_t>(rope.original_context, 2));
  rope.magnitude = section.positive("attention_factor", std::sqrt(1 + growth));
}

}  // namespace

Settings rope_section(const Settings& config) {
  const JsonView old = config["rope_scaling"];
  const bool is_empty = !old || (old.is(JsonView::Kind::Object) && old.members().empty());
  return config.section(is_empty ? "rope_parameters" : "rope_scaling");
}

Rope read_rope(const Settings& config, const Settings& section, double theta,
               DecoderDescription& model) {
  if (model.rotated == model.head_size) {
    for (const Settings* place : {&config, &section}) place->require("partial_rotary_factor", "1");
  }
  config.require("rope_interleaved", "false");
  Rope rope = {.theta = section.positive("rope_theta", theta)};
  const std::string_view type =
      section.choice(section["rope_type"] ? "rope_type" : "type",
                     {"default", "dynamic", "linear", "llama3", "yarn", "longrope", "su"});
  // A dynamic one changes nothing within max_position_embeddings, which is the limit.
  if (type == "default" || type == "dynamic") return rope;

  constexpr const char* kOriginal = "original_max_position_embeddings";
  rope.original_context = config.size(kOriginal, section.size(kOriginal, model.context));
  const double growth =
      static_cast<double>(model.context) / static_cast<double>(rope.original_context);
  rope.factor = type == "linear" ? section.positive("factor") : section.positive("factor", growth);
  if (type == "linear") {
    rope.scaling = Scaling::Linear;
  } else if (type == "llama3") {
    read_llama3(section, model.rotated / 2, rope);
  } else if (type == "yarn" && !section["long_factor"]) {  // which Phi-3 once called longrope
    read_yarn(section, rope);
  } else {
    read_long(section, model.rotated / 2, rope);
  }
  apply_factor(rope, model);
  return rope;
}

double yarn_magnitude(double factor, double weight) {
  return 1 + 0.1 * weight * std::log(std::max(factor, 1.0));
}

void apply_factor(Rope& rope, DecoderDescription& model) {
  const std::int64_t pairs = model.rotated / 2;
  if (rope.scaling == Scaling::Linear) rope.divisors.assign(pairs, static_cast<float>(rope.factor));
  if (rope.scaling != Scaling::Yarn) return;
  const auto original = static_cast<double>(rope.original_context);
  const auto pair_that_makes = [&](double turns) {
    return static_cast<double>(pairs) * std::log(original / (turns * kTurn)) / std::log(rope.theta);
  };
  double first = pair_that_makes(rope.fast_turns);
  double last = pair_that_makes(rope.slow_turns);
  first = std::max(rope.truncates ? std::floor(first) : first, 0.0);
  last = std::min(rope.truncates ? std::ceil(last) : last, static_cast<double>(model.rotated - 1));
  const double span = first == last ? 0.001 : last - first;
  for (std::int64_t i = 0; i < pairs; ++i) {
    rope.divisors.push_back(blended(rope.factor, (static_cast<double>(i) - first) / span));
  }
  model.context =
      std::max(model.context, static_cast<std::int64_t>(std::min(original * rope.factor, 0x1p30)));
}

}  // namespace plait::models
