#pragma once

// All that tells one language model from another, apart from the values of its weights.

#include <plait/nn/weight.h>

#include <functional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "settings.h"

namespace plait::models {

struct Rope {
  enum class Scaling {
    None,
    Linear,
    Yarn,
    /// Only `divisors` tell what it is, as Llama 3's is kept in a GGUF file.
    Listed,
    /// A sequence of more than `original_context` tokens takes `long_divisors` for all of them.
    Long,
  };

  double theta = 10000;
  Scaling scaling = Scaling::None;
  double factor = 1;
  std::int64_t original_context = 0;
  /// YaRN's: pairs that turn more often than the first in the original context keep their speed,
  /// and those that turn less often than the second are slowed by all of `factor`.
  double fast_turns = 32, slow_turns = 1;
  bool truncates = true;
  double magnitude = 1;
  /// One for each pair, or none.
  std::vector<float> divisors = {}, long_divisors = {};
};

struct DecoderDescription;

/// A tensor's name in GGUF and in transformers, without its block and its `.weight` or `.bias`.
using TensorNames = std::pair<std::string_view, std::string_view>;

/// What no setting changes.
struct Family {
  std::string_view model_type;
  /// In GGUF.
  std::string_view architecture;
  void (*read_config)(const Settings& config, DecoderDescription& model);
  /// Those that differ from Llama's.
  std::span<const TensorNames> names = {};
  /// Layer norms, learned positions, no gate, and transposed matrices in its folders.
  bool is_gpt2 = false;
  /// Embeddings are scaled, each branch ends with a norm, and its folders keep the gains less 1.
  bool is_gemma = false;
  bool fuses_projections = false;
  /// The rows of `ffn_up` begin with the gate's.
  bool fuses_gate = false;
  bool norms_heads = false;
  /// GGUF orders the rows of each head of `attn_q` and `attn_k` so that neighbours are paired.
  bool is_interleaved_in_gguf = false;
};

struct DecoderDescription {
  static constexpr std::int64_t kMostLayers = 4096;
  static constexpr std::int64_t kLargestHead = 1 << 16;

  struct Layer {
    /// How many keys a query sees; 0 for all.
    std::int64_t window = 0;
    double attention_scale = 1;
  };

  const Family* family = nullptr;
  std::int64_t vocabulary = 0, context = 0, width = 0, inner = 0;
  std::int64_t heads = 0, groups = 0, head_size = 0;
  /// How many values of a head are rotated.
  std::int64_t rotated = 0;
  std::vector<Layer> layers = {};
  double eps = 1e-6;
  nn::Activation activation = nn::Activation::Silu;
  /// 0 for none.
  double attention_cap = 0, logit_cap = 0;
  Rope rope = {};
  /// That of the layers with a window, if they have their own.
  std::optional<Rope> window_rope = {};
  bool is_interleaved = false;
  /// The head is the table of tokens.
  bool is_tied = false;
  /// The matrices of a block that have a bias, such as `attn_q`.
  std::set<std::string, std::less<>> biased = {};
};

struct DecoderTensor {
  /// As in GGUF: `blk.3.attn_q.bias`.
  std::string name;
  /// Those of a matrix are [outputs, inputs].
  Dims sizes;
};

/// All but the rope's divisors.
void for_each_tensor(const DecoderDescription& model,
                     const std::function<void(const DecoderTensor&)>& visit);

}  // namespace plait::models
