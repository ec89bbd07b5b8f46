#pragma once

// From the states of an input's tokens to one row of numbers: pooling, and then some steps.

#include <functional>

#include "checkpoint.h"
#include "encoder/description.h"

namespace plait::models {

class Head {
 public:
  /// The mean of states of this width, until it is told otherwise.
  explicit Head(std::int64_t width) : width_(width) {}

  std::int64_t width() const { return width_; }
  bool pools_prompt() const { return pools_prompt_; }
  bool needs_only_first_token() const;

  /// The first token, through the two layers that transformers gives a classifier.
  void read_classifier(const Checkpoint& checkpoint, const EncoderNames& names,
                       std::int64_t labels);
  /// sentence-transformers' modules, of which pooling comes first.
  void read_pooling(const Settings& config);
  void read_dense(const Checkpoint& module);
  void add_normalize();
  /// Keeps only so many of each row's numbers.
  void add_truncation(std::int64_t width);

  /// [inputs, width], for the encoder's runs of states. Pooling passes over `skipped` tokens.
  Tensor operator()(const std::vector<Tensor>& states, std::int64_t skipped,
                    const Context& context) const;

  struct Pooling;
  using Step = std::function<Tensor(const Tensor& x, const Context& context)>;

 private:
  std::int64_t width_;
  /// Their results stand side by side. None means the mean.
  std::vector<const Pooling*> poolings_;
  bool pools_prompt_ = true;
  std::vector<Step> steps_;
};

}  // namespace plait::models
