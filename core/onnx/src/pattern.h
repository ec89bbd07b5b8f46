#pragma once

#include <array>
#include <unordered_map>

#include "graph.h"

namespace plait::onnx {

/// Finds out how the values of one graph are made. In a pattern such as
/// `Mul(x,s=Sigmoid(Add(x,1)))`:
///
/// - a small letter is any value, the same wherever it stands, and with `=` one that is so made;
/// - a number is a float constant of rank 0 that is close to it;
/// - a last `*` is any further inputs;
/// - the inputs of Add and Mul may be in either order.
class Matcher {
 public:
  /// `uses` is what `count_uses` gave.
  Matcher(const Program& program, Graph& graph, const std::vector<std::int32_t>& uses);

  /// On success, the letters of earlier matches are forgotten.
  bool operator()(std::string_view pattern, ValueId id);

  /// Absent for a letter that the pattern lacks.
  ValueId operator[](char letter) const { return bound_[letter - 'a']; }
  /// Null if no node of this graph makes it.
  Node* producer(ValueId id) const;
  /// Whether just one node reads it.
  bool is_private(ValueId id) const;
  /// Null unless it is a constant.
  const TensorSpec* spec_of(ValueId id) const;
  /// Of a float constant of rank 0.
  std::optional<double> number(ValueId id) const;

 private:
  using Letters = std::array<ValueId, 'z' - 'a' + 1>;

  bool match(std::string_view pattern, ValueId id, Letters& letters) const;
  bool match_inputs(std::string_view patterns, const ValueIds& inputs, Letters& letters) const;

  const Program& program_;
  const std::vector<std::int32_t>& uses_;
  std::unordered_map<ValueId, Node*> producers_;
  Letters bound_ = {};
};

}  // namespace plait::onnx
