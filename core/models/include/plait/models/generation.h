#pragma once

// How tokens are chosen, when a text ends, and what comes of it.

#include <plait/attributes.h>
#include <plait/models/tokenizer.h>
#include <plait/tensor.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace plait::models {

/// A span that also takes `{1, 2, 3}`. It refers to the ids, so it is only for parameters.
class TokenIds : public std::span<const TokenId> {
 public:
  using span::span;
  TokenIds(std::span<const TokenId> ids) : span(ids) {}
  TokenIds(std::initializer_list<TokenId> ids) : span(ids.begin(), ids.size()) {}
};

/// What is unset comes from the model's generation_config.json, and otherwise has no effect. The
/// penalties apply first, then `temperature`, `top_k`, `top_p` and `min_p`, as in transformers.
struct GenerateOptions {
  /// 256 if the model does not say.
  std::optional<std::int64_t> max_new_tokens = {};
  /// 0 takes the likeliest token.
  double temperature = 0;
  /// Keeps the k likeliest tokens, and those that tie with them; 0 keeps all.
  std::optional<std::int64_t> top_k = {};
  /// Keeps the fewest likeliest tokens that hold this share of the probability.
  std::optional<double> top_p = {};
  /// Keeps the tokens that are at least this share as likely as the likeliest.
  std::optional<double> min_p = {};
  /// Divides the logit of each token of the prompt or the new text, or multiplies a negative one.
  std::optional<double> repetition_penalty = {};
  /// Taken from the logit of each token of the new text: once, and for each time that it is there.
  double presence_penalty = 0;
  double frequency_penalty = 0;
  /// Unset draws one from the system. Each prompt of a batch starts from it, as it would alone.
  std::optional<std::uint64_t> seed = {};
  /// The text ends before the first of these. What may yet become one is held back.
  std::vector<std::string> stop = {};
  /// These end the text as the model's own end tokens do.
  std::vector<TokenId> stop_ids = {};
  /// Goes on past the model's own end tokens and stop strings.
  bool ignore_eos = false;
  bool skip_special_tokens = true;
  /// Reports each new token's log-probability, and those of so many of the likeliest tokens. They
  /// are the model's own, before the penalties and the temperature.
  std::optional<std::int64_t> log_probabilities = {};
  /// Told how many tokens of the prompts that are being read are done, and how many there are.
  std::function<void(std::int64_t done, std::int64_t total)> progress = {};
};

enum class StopReason { EndToken, StopString, MaxNewTokens, ContextFull, Cancelled };

/// In lower case: `end_token`, `max_new_tokens`.
PLAIT_API std::string to_string(StopReason reason);
PLAIT_API std::ostream& operator<<(std::ostream& out, StopReason reason);

struct ScoredToken {
  TokenId id = 0;
  float log_probability = 0;
};

struct Completion {
  /// UTF-8, with no end token and no stop string. Empty if the model has no tokenizer.
  std::string text = {};
  /// With the token that ended it.
  std::vector<TokenId> ids = {};
  StopReason stop_reason = StopReason::MaxNewTokens;
  /// If they were asked for, an entry for each id. The alternatives begin with the likeliest.
  std::vector<float> log_probabilities = {};
  std::vector<std::vector<ScoredToken>> alternatives = {};
  /// How many tokens the prompt had, and how many of those were in the cache.
  std::int64_t prompt_tokens = 0;
  std::int64_t cached_tokens = 0;
  /// Up to the first new token, and from there to the last.
  double prompt_seconds = 0;
  double decode_seconds = 0;
};

struct NewToken {
  /// The place of its prompt in the batch.
  std::size_t prompt = 0;
  TokenId id = 0;
  /// The text that has become certain with it, which may be none. It lasts for the call.
  std::string_view text = {};
};

/// Callbacks run on the calling thread. One that gives false ends that text, as `Cancelled`.
using TokenCallback = std::function<bool(const NewToken& token)>;
/// Gets each piece of text, which is UTF-8 and never empty.
using TextCallback = std::function<bool(std::string_view text)>;

/// Chooses the tokens of one text. One thread at a time may use it.
class PLAIT_API Sampler {
 public:
  /// Reads the options from `temperature` to `seed`, and throws if one is out of its range.
  explicit Sampler(const GenerateOptions& options = {}, TokenIds prompt = {});

  Sampler(Sampler&&) noexcept;
  Sampler& operator=(Sampler&&) noexcept;
  ~Sampler();

  /// Draws a token from `logits`, [V] on any device, and counts it for the penalties. Throws if
  /// they hold NaN or infinity, or are all minus infinity. Only the first call allocates, and the
  /// work stays on the device of its logits.
  TokenId sample(const Tensor& logits, const Context& context = {});
  /// float32 [V] on the CPU: what `sample` would draw from. Nothing is counted.
  Tensor probabilities(const Tensor& logits, const Context& context = {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace plait::models
