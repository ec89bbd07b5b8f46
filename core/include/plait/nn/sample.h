#pragma once

// Choosing tokens where their logits are, under the rules of <plait/nn/ops.h>.

#include <plait/attributes.h>
#include <plait/context.h>
#include <plait/tensor.h>

#include <cstdint>

namespace plait::nn {

/// The penalties apply first, then the rest in their order, as in transformers.
struct SampleOptions {
  /// Throws, in the name of `operation`, if a number is out of its range.
  PLAIT_API void check(const char* operation) const;
  /// Whether a penalty is set, and so needs the history.
  bool penalizes() const {
    return repetition_penalty != 1 || presence_penalty != 0 || frequency_penalty != 0;
  }

  /// 0 takes the likeliest token.
  double temperature = 0;
  /// Keeps the k likeliest tokens, and those that tie with them; 0 keeps all.
  std::int64_t top_k = 0;
  /// Keeps the fewest likeliest tokens that hold this share of the probability.
  double top_p = 1;
  /// Keeps the tokens that are at least this share as likely as the likeliest.
  double min_p = 0;
  /// Divides the logit of each token of the history, or multiplies a negative one.
  double repetition_penalty = 1;
  /// Taken from the logit of each token that has been chosen: once, and for each time.
  double presence_penalty = 0;
  double frequency_penalty = 0;
  /// int32, with the sizes of the logits; the penalties need it. It holds 0 for a token that has
  /// not appeared, 1 for one that is only in the prompt, and n + 1 for one chosen n times.
  Tensor history = {};
};

/// Chooses a token for each row of `logits` [.., V], and counts it in the history. `out` is int64
/// [..], and gets -1 where a row holds NaN or infinity, or only minus infinity.
///
/// `draws` is float64 [..], from 0 to 1, such as `rand` gives. The tokens are lined up, likeliest
/// and then lowest id first, and the one at which their probabilities reach the draw is chosen.
PLAIT_API void sample(const Tensor& out, const Tensor& logits, const Tensor& draws,
                      const SampleOptions& options = {}, const Context& context = {});

/// Those probabilities, in the sizes of `logits`; NaN for a row with no choice. Nothing is counted.
PLAIT_API void sample_probabilities(const Tensor& out, const Tensor& logits,
                                    const SampleOptions& options = {}, const Context& context = {});

}  // namespace plait::nn
