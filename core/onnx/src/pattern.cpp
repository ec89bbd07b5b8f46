#include "pattern.h"

#include <charconv>

#include "operators/table.h"

namespace plait::onnx {

Matcher::Matcher(const Program& program, Graph& graph, const std::vector<std::int32_t>& uses)
    : program_(program), uses_(uses) {
  for (Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) {
      if (id != kAbsent) producers_[id] = &node;
    }
  }
}

Node* Matcher::producer(ValueId id) const {
  const auto found = producers_.find(id);
  return found == producers_.end() ? nullptr : found->second;
}

bool Matcher::is_private(ValueId id) const {
  return std::cmp_less(id, uses_.size()) && id != kAbsent && uses_[id] == 1;
}

const TensorSpec* Matcher::spec_of(ValueId id) const {
  const Constant* const constant = program_.constant(id);
  return constant == nullptr ? nullptr : &constant->stored.spec;
}

std::optional<double> Matcher::number(ValueId id) const {
  const TensorSpec* const spec = spec_of(id);
  if (spec == nullptr || !spec->sizes.empty() || !is_floating_type(spec->dtype))
    return std::nullopt;
  return program_.constant(id)->tensor().item<double>();
}

bool Matcher::operator()(std::string_view pattern, ValueId id) {
  Letters letters;
  letters.fill(kAbsent);
  if (!match(pattern, id, letters)) return false;
  bound_ = letters;
  return true;
}

bool Matcher::match(std::string_view pattern, ValueId id, Letters& letters) const {
  if (id == kAbsent) return false;
  if (pattern[0] >= '0' && pattern[0] <= '9') {
    const std::optional<double> found = number(id);
    if (!found) return false;
    double wanted = 0;
    std::from_chars(pattern.begin(), pattern.end(), wanted);
    const Tensor& constant = program_.constant(id)->tensor();
    const auto rounded = full({}, wanted, {.dtype = constant.dtype()}).item<double>();
    return std::abs(*found - rounded) <= (constant.dtype() == kFloat64 ? 0 : 1e-6 * wanted);
  }
  if (pattern.size() == 1 || pattern[1] == '=') {
    ValueId& letter = letters[pattern[0] - 'a'];
    if (letter != kAbsent && letter != id) return false;
    letter = id;
    return pattern.size() == 1 || match(pattern.substr(2), id, letters);
  }
  const std::size_t open = pattern.find('(');
  const Node* const node = producer(id);
  if (node == nullptr || !node->op->is(pattern.substr(0, open)) || node->outputs[0] != id)
    return false;
  const std::string_view inputs = pattern.substr(open + 1, pattern.size() - open - 2);
  const Letters before = letters;
  if (match_inputs(inputs, node->inputs, letters)) return true;
  letters = before;
  return (node->op->is("Add") || node->op->is("Mul")) &&
         match_inputs(inputs, {node->inputs[1], node->inputs[0]}, letters);
}

bool Matcher::match_inputs(std::string_view patterns, const ValueIds& inputs,
                           Letters& letters) const {
  std::size_t count = 0;
  for (; !patterns.empty() && patterns != "*"; ++count) {
    std::size_t end = 0;
    for (int depth = 0; end < patterns.size() && (depth > 0 || patterns[end] != ','); ++end) {
      depth += patterns[end] == '(' ? 1 : patterns[end] == ')' ? -1 : 0;
    }
    if (count == inputs.size() || !match(patterns.substr(0, end), inputs[count], letters))
      return false;
    patterns.remove_prefix(std::min(end + 1, patterns.size()));
  }
  return !patterns.empty() || count == inputs.size();
}

}  // namespace plait::onnx
