#pragma once

// The layers of a BERT-like model, over inputs that lie end to end with no padding.

#include <plait/models/tokenizer.h>

#include "checkpoint.h"
#include "encoder/description.h"

namespace plait::models {

class Encoder {
 public:
  Encoder(const EncoderDescription& description, Checkpoint& checkpoint);

  const EncoderDescription& description() const { return model_; }
  Device device() const { return words_.device(); }

  /// Throws unless the tables have a row for all that `input` needs.
  void check(const EncodedPair& input) const;

  /// The last layer's states: [inputs, tokens, width] for each run of equally long inputs. With
  /// `only_first` they are those of each input's first token, which saves most of that layer.
  std::vector<Tensor> run(std::span<const EncodedPair> inputs, bool only_first,
                          const Context& context) const;

 private:
  struct Layer {
    Linear query, key, value, attention_output;
    Norm attention_norm;
    Linear up, down;
    Norm output_norm;
  };

  /// Writes `x`, and uses `spare`, which is as large.
  void embed(const Tensor& x, const Tensor& spare, std::span<const EncodedPair> inputs,
             const Context& context) const;
  /// [heads, queries, keys], or undefined.
  Tensor attention_bias(std::int64_t queries, std::int64_t keys) const;

  EncoderDescription model_;
  nn::Weight words_, positions_, token_types_;
  Norm norm_;
  /// [heads, distances], with the distance 0 in the middle.
  Tensor relative_bias_;
  std::vector<Layer> layers_;
  Precision precision_;
};

}  // namespace plait::models
