// Sequences and optionals.

#include "table.h"

namespace plait::onnx {
namespace {

Tensor give(Call& c, std::vector<Tensor> sequence) {
  c.set(0, Value{{}, std::make_shared<const std::vector<Tensor>>(std::move(sequence))});
  return {};
}

/// From input `i`, or `last` if that is absent, which is also the highest that it may be.
std::int64_t position(const Call& c, std::size_t i, std::int64_t last) {
  const std::int64_t size = std::ssize(c.sequence(0));
  const std::int64_t given = c.has(i) ? c.integer(i) : last;
  if (given < -size || given > last) refuse("a sequence of ", size, " has no position ", given);
  return given < 0 ? given + size : given;
}

Tensor construct(Call& c) {
  std::vector<Tensor> sequence;
  for (std::size_t i = 0; i < c.count(); ++i) sequence.push_back(c.placed(i));
  return give(c, std::move(sequence));
}

Tensor insert(Call& c) {
  std::vector<Tensor> sequence = c.sequence(0);
  sequence.insert(sequence.begin() + position(c, 2, std::ssize(sequence)), c.placed(1));
  return give(c, std::move(sequence));
}

Tensor erase(Call& c) {
  std::vector<Tensor> sequence = c.sequence(0);
  sequence.erase(sequence.begin() + position(c, 1, std::ssize(sequence) - 1));
  return give(c, std::move(sequence));
}

Tensor split_to_sequence(Call& c) {
  const Term x = c[0];
  const std::int64_t axis = c.axis(x.dim(), 0);
  if (x.size(axis) > kMany && (!c.has(1) || c.placed(1).dim() == 0)) {
    if (!c.has(1) || x.size(axis) / checked_count("split", c.integer(1)) > kMany)
      unsupported("a sequence of more than 2^20 tensors");
  }
  if (!c.has(1)) return give(c, c.flag("keepdims", true) ? split(x, 1, axis) : unbind(x, axis));
  return give(
      c, c.placed(1).dim() == 0 ? split(x, c.integer(1), axis) : split(x, Dims(c.ints(1)), axis));
}

Tensor concat_from_sequence(Call& c) {
  std::vector<Tensor> parts = c.sequence(0);
  for (Tensor& x : parts) x = x.to(c.frame.device, c.context);
  return (c.flag("new_axis") ? stack : cat)(parts, c.integer("axis"), c.context);
}

bool has_element(const Call& c) { return c.has(0) || c.value(0).sequence; }

Tensor identity(Call& c) {
  c.set(0, c.value(0));
  return {};
}

Tensor get_element(Call& c) {
  if (!has_element(c)) refuse("the optional is empty");
  return identity(c);
}

constexpr Operator kOperators[] = {
    {"ConcatFromSequence", 1, 1, "axis new_axis", concat_from_sequence},
    {"Identity", 1, 1, "", identity},
    {"Optional", 0, 1, "type", identity},
    {"OptionalGetElement", 1, 1, "", get_element},
    {"OptionalHasElement", 0, 1, "",
     [](Call& c) -> Tensor { return c.full({}, has_element(c), kBool); }},
    {"SequenceAt", 2, 2, "",
     [](Call& c) { return c.sequence(0)[position(c, 1, std::ssize(c.sequence(0)) - 1)]; }},
    {"SequenceConstruct", 1, kMany, "", construct},
    {"SequenceEmpty", 0, 0, "dtype", [](Call& c) { return give(c, {}); }},
    {"SequenceErase", 1, 2, "", erase},
    {"SequenceInsert", 2, 3, "", insert},
    {"SequenceLength", 1, 1, "",
     [](Call& c) -> Tensor { return c.full({}, c.sequence(0).size(), kInt64); }},
    {"SplitToSequence", 1, 2, "axis keepdims", split_to_sequence},
};

}  // namespace

Operators sequence_operators() { return kOperators; }

}  // namespace plait::onnx
