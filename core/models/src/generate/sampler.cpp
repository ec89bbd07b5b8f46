#include <plait/factories.h>
#include <plait/message.h>
#include <plait/models/generation.h>
#include <plait/nn/ops.h>
#include <plait/ops.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>
#include <random>

namespace plait::models {
namespace {

constexpr const char* kSampler = "Sampler";

double checked(const char* name, double value, double least, double most, const char* range) {
  if (value >= least && value <= most) return value;
  fail(ErrorCode::InvalidArgument, kSampler, name, " is ", value, ", but must be ", range);
}

std::uint64_t fresh_seed() {
  std::random_device device;
  return std::uniform_int_distribution<std::uint64_t>()(device);
}

struct Candidate {
  float weight;
  TokenId id;
};

}  // namespace

struct Sampler::State {
  State(const GenerateOptions& options, TokenIds prompt)
      : temperature(checked("temperature", options.temperature, 0, DBL_MAX, "0 or more")),
        top_k(options.top_k.value_or(0)),
        top_p(checked("top_p", options.top_p.value_or(1), 0, 1, "from 0 to 1")),
        min_p(checked("min_p", options.min_p.value_or(0), 0, 1, "from 0 to 1")),
        repetition(checked("repetition_penalty", options.repetition_penalty.value_or(1), FLT_MIN,
                           FLT_MAX, "positive")),
        presence(
            checked("presence_penalty", options.presence_penalty, -FLT_MAX, FLT_MAX, "finite")),
        frequency(
            checked("frequency_penalty", options.frequency_penalty, -FLT_MAX, FLT_MAX, "finite")),
        generator(options.seed      ? *options.seed
                  : temperature > 0 ? fresh_seed()
                                    : 0) {
    checked("top_k", static_cast<double>(top_k), 0, DBL_MAX, "0 or more");
    if (!penalizes()) return;
    seen.assign(prompt.begin(), prompt.end());
    std::ranges::sort(seen);
    seen.erase(std::unique(seen.begin(), seen.end()), seen.end());
  }

  bool penalizes() const { return repetition != 1 || presence != 0 || frequency != 0; }

  /// Takes all the memory that a vocabulary of this size can need. Unused pages cost nothing.
  void prepare(std::int64_t size) {
    if (!seen.empty() && (seen.front() < 0 || seen.back() >= size)) {
      fail(ErrorCode::OutOfRange, kSampler, "the prompt has an id outside the ", size, " logits");
    }
    candidates.reserve(size);
    if (penalizes()) {
      seen.reserve(size);
      counts.assign(size, -1);
      for (const TokenId id : seen) counts[id] = 0;
    }
    largest.resize(top_k < size ? top_k : 0);
    scores = empty({size});
  }

  void penalize(std::span<float> values) const {
    for (const TokenId id : seen) {
      const double value = values[id] < 0 ? values[id] * repetition : values[id] / repetition;
      const double cost = counts[id] > 0 ? presence + frequency * counts[id] : 0;
      if (std::isfinite(value))
        values[id] = static_cast<float>(std::clamp<double>(value - cost, -FLT_MAX, FLT_MAX));
    }
  }

  /// Leaves in `candidates` the tokens that may be drawn, and gives the sum of their weights.
  double weigh(const Tensor& logits, const Context& context) {
    if (!logits.defined() || logits.dim() != 1 || logits.numel() == 0 ||
        logits.numel() > INT32_MAX || (scores.defined() && logits.numel() != scores.numel())) {
      fail(ErrorCode::InvalidArgument, kSampler,
           "the logits must be [V], with the same V each time");
    }
    if (!scores.defined()) prepare(logits.numel());
    const Context on_host = {.executor = context.executor};
    scores.copy_(logits, {.stream = context.stream, .executor = context.executor});
    const std::span values(scores.mutable_data_ptr<float>(), scores.numel());
    penalize(values);
    nn::argmax(best, scores, on_host);
    const auto likeliest = best.item<TokenId>();
    const float peak = values[likeliest];
    if (!std::isfinite(peak)) {
      fail(ErrorCode::InvalidArgument, kSampler, "the largest logit is ", peak,
           ", so no token can be chosen; the model's weights may be damaged");
    }
    candidates.assign({{1, likeliest}});
    if (temperature == 0) return 1;

    if (!largest.empty()) {
      std::ranges::partial_sort_copy(values, largest, std::greater());
      std::ranges::replace_if(
          values, [&](float value) { return value < largest.back(); }, -INFINITY);
    }
    // Relative to the peak, so that no temperature overflows.
    const OpOptions in_place = {on_host, scores};
    const double factor = std::clamp<double>(1 / temperature, FLT_MIN, FLT_MAX);
    exp(mul(sub(scores, peak, in_place), factor, in_place), in_place);
    return select(values);
  }

  double select(std::span<const float> weights) {
    const double all = std::accumulate(weights.begin(), weights.end(), 0.0);
    // Weights below this add up to less than top_p drops, and so need no sorting.
    const double slight = (1 - top_p) * all / static_cast<double>(weights.size());
    const double least = std::max<double>({min_p, std::min(slight, 1.0), FLT_TRUE_MIN});
    candidates.clear();
    for (std::size_t id = 0; id < weights.size(); ++id) {
      if (weights[id] >= least) candidates.push_back({weights[id], static_cast<TokenId>(id)});
    }
    if (top_p < 1) {
      std::ranges::sort(candidates, [](const Candidate& a, const Candidate& b) {
        return a.weight != b.weight ? a.weight > b.weight : a.id < b.id;
      });
    }
    double total = 0;
    std::size_t kept = 0;
    while (kept < candidates.size() && (kept == 0 || total < top_p * all)) {
      total += candidates[kept++].weight;
    }
    candidates.resize(kept);
    return total;
  }

  double temperature;
  std::int64_t top_k;
  double top_p, min_p, repetition, presence, frequency;
  Generator generator;
  /// The ids that the penalties apply to, and for every id how often it was chosen; -1 if unseen.
  std::vector<TokenId> seen;
  std::vector<std::int32_t> counts;
  std::vector<float> largest;
  std::vector<Candidate> candidates;
  Tensor scores;
  Tensor best = empty({1}, {.dtype = kInt64});
  Tensor draw = empty({1}, {.dtype = kFloat64});
};

Sampler::Sampler(const GenerateOptions& options, TokenIds prompt)
    : state_(std::make_unique<State>(options, prompt)) {}

Sampler::Sampler(Sampler&&) noexcept = default;
Sampler& Sampler::operator=(Sampler&&) noexcept = default;
Sampler::~Sampler() = default;

TokenId Sampler::sample(const Tensor& logits, const Context& context) {
  if (!state_) fail(ErrorCode::InvalidArgument, kSampler, "it has been moved from");
  State& state = *state_;
  double left = state.weigh(logits, context);
  if (state.temperature > 0) left *= rand({1}, state.generator, {.out = state.draw}).item<double>();
  const TokenId id =
      std::find_if(state.candidates.begin(), state.candidates.end() - 1,
                   [&](const Candidate& candidate) { return (left -= candidate.weight) < 0; })
          ->id;
  if (state.penalizes()) {
    if (state.counts[id] < 0) state.seen.push_back(id);
    state.counts[id] = std::max(state.counts[id], 0) + 1;
  }
  return id;
}

Tensor Sampler::probabilities(const Tensor& logits, const Context& context) {
  if (!state_) fail(ErrorCode::InvalidArgument, kSampler, "it has been moved from");
  const double total = state_->weigh(logits, context);
  Tensor result = zeros(logits.sizes());
  float* const values = result.mutable_data_ptr<float>();
  for (const auto& [weight, id] : state_->candidates)
    values[id] = static_cast<float>(weight / total);
  return result;
}

}  // namespace plait::models
