// ONNX Runtime saves a product and the steps after it as one node. Loading makes standard nodes of
// it again, which are then fused as any others are.

#include <array>

#include "table.h"

namespace plait::onnx {
namespace {

struct Activation {
  std::string_view name;
  /// What FusedConv's list of parameters holds.
  std::array<const char*, 2> parameters = {};
};

constexpr Activation kActivations[] = {{"Clip", {"min", "max"}},
                                       {"Elu", {"alpha"}},
                                       {"HardSigmoid", {"alpha", "beta"}},
                                       {"HardSwish"},
                                       {"LeakyRelu", {"alpha"}},
                                       {"Relu"},
                                       {"Selu", {"alpha", "gamma"}},
                                       {"Sigmoid"},
                                       {"Softplus"},
                                       {"Softsign"},
                                       {"Tanh"},
                                       {"ThresholdedRelu", {"alpha"}}};

/// Without its input and output. Empty if there is no such operator.
std::optional<Node> activation_of(const Node& node) {
  const Attribute* const name = node.find("activation");
  if (name == nullptr) return Node{find_operator("Identity")};
  if (name->strings.size() != 1) return std::nullopt;
  const auto* const kind = std::ranges::find(kActivations, name->strings[0], &Activation::name);
  if (kind == std::end(kActivations)) return std::nullopt;
  const Attribute* const listed = node.find("activation_params");
  Node step = {find_operator(kind->name)};
  for (std::size_t i = 0; i < 2 && kind->parameters[i] != nullptr; ++i) {
    if (const Attribute* const named = node.find(join_text("activation_", kind->parameters[i]))) {
      step.attributes.push_back({kind->parameters[i], {}, named->floats});
    } else if (listed != nullptr && i < listed->floats.size()) {
      step.attributes.push_back({kind->parameters[i], {}, {listed->floats[i]}});
    }
  }
  return step;
}

/// Only a node that could not be taken apart runs.
Tensor refuse_compound(Call& c) {
  unsupported("this form with the activation ", quote(c.text("activation")));
}

constexpr Operator kOperators[] = {
    {"com.microsoft.FusedConv", 2, 4,
     "activation activation_params auto_pad dilations group kernel_shape pads strides",
     refuse_compound},
    {"com.microsoft.FusedGemm", 2, 3,
     "activation activation_alpha activation_beta activation_gamma alpha beta transA transB",
     refuse_compound},
};

}  // namespace

void take_apart(Program& program) {
  for_each_graph(program.graph, [&](Graph& graph) {
    const auto then = [&](Node step) {
      const ValueId between = program.add_value();
      step.name = graph.nodes.back().name;
      step.inputs.insert(step.inputs.begin(), between);
      step.outputs = std::exchange(graph.nodes.back().outputs, {between});
      graph.nodes.push_back(std::move(step));
    };
    for (Node& given : std::exchange(graph.nodes, {})) {
      Node& node = graph.nodes.emplace_back(std::move(given));
      if (node.op->run != refuse_compound) continue;
      const std::optional<Node> activation = activation_of(node);
      if (!activation) continue;
      const ValueId residual = node.input(3);
      node.op = find_operator(node.op->is("com.microsoft.FusedConv") ? "Conv" : "Gemm");
      node.inputs.resize(3, kAbsent);
      if (residual != kAbsent) then({.op = find_operator("Add"), .inputs = {residual}});
      then(*activation);
    }
  });
}

Operators compound_operators() { return kOperators; }

}  // namespace plait::onnx
