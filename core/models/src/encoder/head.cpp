#include "encoder/head.h"

#include <plait/functional.h>

#include <algorithm>
#include <cmath>

namespace plait::models {

struct Head::Pooling {
  std::string_view name;
  /// Older files have a flag for each, and join the results in the order of `kPoolings`.
  std::string_view flag;
  /// `x` is [inputs, tokens, width], without the `skipped` first tokens.
  Tensor (*pool)(const Tensor& x, std::int64_t skipped, const OpOptions& options);
};

namespace {

using Step = Head::Step;

Tensor weighted_mean(const Tensor& x, std::int64_t skipped, const OpOptions& options) {
  const std::int64_t tokens = x.size(1);
  const Tensor weights = arange(skipped + 1, skipped + tokens + 1).to(x.device(), options.context);
  return div(sum(mul(x, weights.view({tokens, 1}), options), 1, false, options),
             tokens * skipped + tokens * (tokens + 1) / 2, options);
}

constexpr Head::Pooling kPoolings[] = {
    {"cls", "cls_token",
     [](const Tensor& x, std::int64_t, const OpOptions&) { return x.select(1, 0); }},
    {"max", "max_tokens",
     [](const Tensor& x, std::int64_t, const OpOptions& o) { return amax(x, 1, false, o); }},
    {"mean", "mean_tokens",
     [](const Tensor& x, std::int64_t, const OpOptions& o) { return mean(x, 1, false, o); }},
    {"mean_sqrt_len_tokens", "mean_sqrt_len_tokens",
     [](const Tensor& x, std::int64_t, const OpOptions& o) {
       return div(sum(x, 1, false, o), std::sqrt(x.size(1)), o);
     }},
    {"weightedmean", "weightedmean_tokens", weighted_mean},
    {"lasttoken", "lasttoken",
     [](const Tensor& x, std::int64_t, const OpOptions&) { return x.select(1, -1); }},
};
constexpr const Head::Pooling* kFirstToken = &kPoolings[0];
constexpr const Head::Pooling* kMean = &kPoolings[2];

/// By the name of torch.nn's class. Empty for any other.
Step activation_named(std::string_view name) {
  if (name == "Identity") return [](const Tensor& x, const Context&) { return x; };
  if (name == "Tanh") return [](const Tensor& x, const Context& c) { return tanh(x, {c}); };
  if (name == "Sigmoid") return [](const Tensor& x, const Context& c) { return sigmoid(x, {c}); };
  if (name == "ReLU") return functional::relu;
  if (name == "SiLU") return functional::silu;
  if (name != "GELU") return {};
  return [](const Tensor& x, const Context& c) { return functional::gelu(x, {}, c); };
}

/// So small a matrix is never quantized.
Step linear(const Checkpoint& file, const std::string& name, const Dims& sizes, bool has_bias) {
  const auto read = [&](const char* part, const Dims& its_sizes) {
    return file.floats(name + part, its_sizes).to(file.device(), file.context());
  };
  const nn::Weight weight = nn::Weight(read(".weight", sizes)).packed(file.context());
  const Tensor bias = has_bias ? read(".bias", {sizes[0]}) : Tensor();
  return [=](const Tensor& x, const Context& context) {
    return functional::linear(x, weight, {.bias = bias}, context);
  };
}

void check_width(const Settings& config, std::string_view key, std::int64_t width) {
  if (config.size(key, width) == width) return;
  config.refuse(key, join_text("the step before gives ", width));
}

}  // namespace

bool Head::needs_only_first_token() const {
  return poolings_.size() == 1 && poolings_[0] == kFirstToken;
}

void Head::read_classifier(const Checkpoint& checkpoint, const EncoderNames& names,
                           std::int64_t labels) {
  poolings_ = {kFirstToken};
  steps_ = {linear(checkpoint, names.pooler, {width_, width_}, true),
            activation_named(names.pooler_activation),
            linear(checkpoint, names.classifier, {labels, width_}, true)};
  width_ = labels;
}

void Head::read_pooling(const Settings& config) {
  check_width(config, "embedding_dimension", width_);
  check_width(config, "word_embedding_dimension", width_);
  pools_prompt_ = config.flag("include_prompt", true);
  for (const JsonView name : config.list("pooling_mode", JsonView::Kind::Text)) {
    poolings_.push_back(std::ranges::find(kPoolings, name.text(), &Pooling::name));
    if (poolings_.back() != std::end(kPoolings)) continue;
    config.refuse("pooling_mode", join_text("plait does not implement ", quote(name.text())),
                  ErrorCode::Unsupported);
  }
  if (poolings_.size() > std::size(kPoolings)) config.refuse("pooling_mode", "repeats a mode");
  for (const Pooling& pooling : kPoolings) {
    if (!config["pooling_mode"] && config.prefixed("pooling_mode_").flag(pooling.flag, false)) {
      poolings_.push_back(&pooling);
    }
  }
  width_ *= std::max<std::int64_t>(std::ssize(poolings_), 1);
}

void Head::read_dense(const Checkpoint& module) {
  const Settings& config = module.settings();
  check_width(config, "in_features", width_);
  const Dims sizes = {config.size("out_features"), width_};
  const JsonView given = config["activation_function"];
  const std::string_view name = given.is(JsonView::Kind::Text) ? given.text() : "torch.nn.Tanh";
  const Step activation = activation_named(name.substr(name.rfind('.') + 1));
  if (!activation || !name.starts_with("torch.nn.") || (given && !given.is(JsonView::Kind::Text))) {
    config.refuse("activation_function",
                  "plait implements only torch.nn's Identity, Tanh, Sigmoid, ReLU, SiLU and GELU",
                  ErrorCode::Unsupported);
  }
  const Step layer = linear(module, "linear", sizes, config.flag("bias", true));
  const Step residual = !config.flag("use_residual", false) ? Step()
                        : sizes[0] == sizes[1]              ? activation_named("Identity")
                                               : linear(module, "residual", sizes, false);
  steps_.emplace_back([=](const Tensor& x, const Context& context) {
    const Tensor y = activation(layer(x, context), context);
    return residual ? add(y, residual(x, context), {context}) : y;
  });
  width_ = sizes[0];
}

void Head::add_normalize() {
  steps_.emplace_back([](const Tensor& x, const Context& context) {
    return functional::l2_normalize(x, 1e-12, context);
  });
}

void Head::add_truncation(std::int64_t width) {
  if (width >= width_) return;
  steps_.emplace_back([width](const Tensor& x, const Context&) { return x.narrow(1, 0, width); });
  width_ = width;
}

Tensor Head::operator()(const std::vector<Tensor>& states, std::int64_t skipped,
                        const Context& context) const {
  std::vector<Tensor> columns;
  for (const Pooling* pooling : poolings_.empty() ? std::vector{kMean} : poolings_) {
    std::vector<Tensor> rows;
    rows.reserve(states.size());
    for (const Tensor& run : states) {
      const Tensor pooled = run.narrow(1, skipped, run.size(1) - skipped);
      rows.push_back(pooling->pool(pooled, skipped, {context}));
    }
    columns.push_back(cat(rows, 0, context));
  }
  Tensor x = cat(columns, 1, context);
  for (const Step& step : steps_) x = step(x, context);
  return x;
}

}  // namespace plait::models
