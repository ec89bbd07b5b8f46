// The bias, activation and residual after a product become part of it.

#include "operators/table.h"
#include "pattern.h"

namespace plait::onnx {
namespace {

nn::Activation activation_of(const Node& node) {
  if (node.op->is("Relu")) return nn::Activation::Relu;
  if (node.op->is("Swish") && node.attributes.empty()) return nn::Activation::Silu;
  if (!node.op->is("Gelu")) return nn::Activation::None;
  const Attribute* const kind = node.find("approximate");
  if (kind == nullptr || kind->strings == std::vector<std::string>{"none"})
    return nn::Activation::Gelu;
  return kind->strings == std::vector<std::string>{"tanh"} ? nn::Activation::GeluTanh
                                                           : nn::Activation::None;
}

/// Of a Clip from 0, whose bounds are attributes before opset 11.
std::optional<float> ceiling_of(const Matcher& match, const Node& node) {
  const auto bound = [&](std::size_t i, const char* name) -> double {
    const Attribute* const given = node.find(name);
    if (node.input(i) == kAbsent)
      return given != nullptr && given->floats.size() == 1 ? given->floats[0] : NAN;
    const std::optional<double> number = match.number(node.input(i));
    return number && match.spec_of(node.input(i))->dtype != kFloat64 ? *number : NAN;
  };
  if (!node.op->is("Clip") || bound(1, "min") != 0) return std::nullopt;
  const auto ceiling = static_cast<float>(bound(2, "max"));
  return ceiling >= 0 ? std::optional(ceiling) : std::nullopt;
}

/// `other` is the step's other input.
bool try_absorb(const Matcher& match, Node& product, const Node& step, ValueId other) {
  const std::size_t bias = product.op->most_inputs;
  const bool is_convolution = product.op->is("Conv");
  const bool has_residual = product.input(bias + 1) != kAbsent;
  const bool has_activation = product.epilogue.activation != nn::Activation::None;
  const std::optional<float> ceiling = is_convolution ? ceiling_of(match, step) : std::nullopt;
  const nn::Activation activation = ceiling ? nn::Activation::Relu : activation_of(step);
  if (activation != nn::Activation::None) {
    if (has_activation || (has_residual && !is_convolution)) return false;
    product.epilogue = {activation, has_residual, ceiling};
    return true;
  }
  if (!step.op->is("Add") || has_residual) return false;
  const bool is_bias = !is_convolution && !has_activation && product.input(bias) == kAbsent &&
                       match.spec_of(other) != nullptr && match.spec_of(other)->sizes.size() == 1;
  product.inputs.resize(bias + 2, kAbsent);
  product.inputs[is_bias ? bias : bias + 1] = other;
  return true;
}

/// The product moves to the place of the step that it takes in, where the residual is known.
void absorb_steps(const Matcher& match, Graph& graph) {
  for (Node& node : graph.nodes) {
    for (std::size_t i = 0; i < node.inputs.size() && i < 2 && node.outputs.size() == 1; ++i) {
      Node* const product = match.producer(node.inputs[i]);
      if (product == nullptr || (product->op->traits & kProduct) == 0 ||
          product->outputs.size() != 1 || !match.is_private(node.inputs[i]) ||
          !try_absorb(match, *product, node, node.input(1 - i))) {
        continue;
      }
      product->outputs = node.outputs;
      node = std::exchange(*product, {});
      break;
    }
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.op == nullptr; });
}

}  // namespace

void fuse_epilogues(Program& program) {
  const std::vector<std::int32_t> uses = count_uses(program);
  for_each_graph(program.graph,
                 [&](Graph& graph) { absorb_steps(Matcher(program, graph, uses), graph); });
}

}  // namespace plait::onnx
