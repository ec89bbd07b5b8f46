#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "layers.h"

namespace examples {

/// GPT-2, or a model built like Llama, with a cache of keys and values. All its memory is taken at
/// the start, so a step only computes.
class Decoder {
 public:
  /// `capacity` is how many tokens it will be fed in all. `Fast` also keeps the cache in float16,
  /// and is the default for quantized weights.
  Decoder(const ModelFolder& folder, std::int64_t capacity,
          std::optional<plait::Precision> precision = {});

  /// Appends `ids`, of rank 1, to the text so far. Gives the logits of the token to follow.
  Tensor feed(const Tensor& ids);

 private:
  struct Block {
    Norm attention_norm = {}, mlp_norm = {};
    /// One after another, their results are the queries, the keys and the values.
    std::vector<Linear> projections = {};
    Linear merge = {}, gate = {}, up = {}, down = {};
    Tensor keys = {}, values = {};  // the cache, [groups, capacity, head size]
  };

  void load_gpt2(const ModelFolder& folder, std::int64_t capacity);
  void load_llama(const ModelFolder& folder, std::int64_t capacity);
  void attend(const Block& block, const Tensor& x) const;
  void feed_forward(const Block& block, const Tensor& x) const;

  std::int64_t heads_ = 0, groups_ = 0, head_size_ = 0;
  nn::RopeOptions rope_;
  nn::Activation activation_ = nn::Activation::Silu;
  plait::Precision precision_;
  nn::Weight token_table_;
  Tensor position_table_;  // GPT-2's; Llama rotates its queries and keys instead
  std::vector<Block> blocks_;
  Norm final_norm_;
  nn::Weight head_;

  std::int64_t length_ = 0;
  Tensor positions_, stream_, branch_, projected_, attended_, hidden_, logits_;
};

}  // namespace examples
