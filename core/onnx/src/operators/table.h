#pragma once

// The table of operators. Each file of this folder has the rows of its kind.

#include "call.h"

namespace plait::onnx {

enum Traits {
  /// Its results differ from run to run, or it may run for long: it is never folded or merged.
  kUnfoldable = 1,
  /// Only fusing makes it.
  kInternal = 2,
  /// It takes an `Epilogue`.
  kProduct = 4,
  /// All its inputs must have one dtype.
  kAlike = 8,
};

inline constexpr int kMany = 1 << 20;

struct Operator {
  bool is(std::string_view other) const { return other == name; }

  /// With its domain in front, unless that is the default one.
  const char* name;
  int least_inputs, most_inputs;
  /// All that it honours, with spaces between them. Any other is refused when loading.
  const char* attributes;
  Tensor (*run)(Call&);
  int traits = 0;
  /// Makes what `Call::prepared` gives, from the inputs whose bits are set in `weights`, which
  /// `run` must not read. If they are constant, that is done once.
  std::any (*prepare)(Call&) = nullptr;
  unsigned weights = 0;
  int first_opset = 1;
};

using Operators = std::span<const Operator>;

/// Null if there is none.
const Operator* find_operator(std::string_view name);

Operators activation_operators();
Operators attention_operators();
Operators coded_operators();
Operators compound_operators();
Operators control_operators();
Operators convolution_operators();
Operators detection_operators();
Operators elementwise_operators();
Operators indexing_operators();
Operators layout_operators();
Operators making_operators();
Operators norm_operators();
Operators pooling_operators();
Operators product_operators();
Operators quantizing_operators();
Operators recurrent_operators();
Operators reducing_operators();
Operators resizing_operators();
Operators sequence_operators();
Operators signal_operators();

}  // namespace plait::onnx
