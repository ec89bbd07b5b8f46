#pragma once

#include "checkpoint.h"
#include "decoder/description.h"

namespace plait::models {

/// A language model's folder or GGUF file, with its tensors in one form whichever it is.
class DecoderFiles {
 public:
  explicit DecoderFiles(Checkpoint& checkpoint);

  const DecoderDescription& description() const { return model_; }
  /// As `Checkpoint::matrix` gives it.
  nn::Weight matrix(const DecoderTensor& tensor) const;
  /// float32, on the CPU.
  Tensor vector(const DecoderTensor& tensor) const;

 private:
  void describe_folder();
  std::string stored_name(const std::string& name) const;

  Checkpoint& checkpoint_;
  DecoderDescription model_;
};

}  // namespace plait::models
