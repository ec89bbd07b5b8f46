#pragma once

// What pooling and resizing are made of, for rules that <plait/functional.h> does not have.

#include <plait/attributes.h>
#include <plait/context.h>
#include <plait/tensor.h>

#include <cstdint>
#include <vector>

namespace plait::nn {

/// Which inputs along an axis make each output, and with what weights: a sparse matrix.
struct Taps {
  void add(std::int64_t source, double weight) {
    if (weight == 0) return;
    sources.push_back(source);
    weights.push_back(weight);
  }
  void end_output() { starts.push_back(static_cast<std::int64_t>(sources.size())); }

  /// Output i has the taps from `starts[i]` up to `starts[i + 1]`.
  std::vector<std::int64_t> starts = {0};
  std::vector<std::int64_t> sources = {};
  std::vector<double> weights = {};
  /// An output is then the largest of its inputs, and not their weighted sum.
  bool takes_largest = false;
};

/// A new tensor that lies as `x` does, with the outputs of `taps` along `dim`. `x` is of floats, or
/// for `takes_largest` also of integers of up to 32 bits.
PLAIT_API Tensor resample(const Tensor& x, std::int64_t dim, const Taps& taps,
                          const Context& context = {});

}  // namespace plait::nn
