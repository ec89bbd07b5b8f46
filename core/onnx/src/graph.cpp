#include "graph.h"

#include <algorithm>

namespace plait::onnx {

const Attribute* Node::find(std::string_view attribute) const {
  for (const Attribute& given : attributes) {
    if (given.name == attribute) return &given;
  }
  return nullptr;
}

const Tensor& Constant::tensor() {
  if (stored.read) {
    value.tensor = stored.read();
    stored.read = nullptr;
  }
  return value.tensor;
}

ValueId Program::add_value() {
  constants.emplace_back();
  return static_cast<ValueId>(constants.size() - 1);
}

ValueId Program::add_constant(const Tensor& tensor) {
  const ValueId id = add_value();
  set_constant(id, tensor);
  return id;
}

void Program::set_constant(ValueId id, const Tensor& tensor) {
  constants[id] = std::make_unique<Constant>(Constant{{tensor.spec(), nullptr}, {tensor}});
}

bool Program::are_fixed(const ValueIds& ids) const {
  return std::ranges::all_of(ids, [&](ValueId id) { return id == kAbsent || constants[id]; });
}

void for_each_use(Node& node, const std::function<void(ValueId&)>& visit) {
  for (ValueId& id : node.inputs) {
    if (id != kAbsent) visit(id);
  }
  for (const Attribute& attribute : node.attributes) {
    if (!attribute.graph) continue;
    for (Node& inner : attribute.graph->nodes) for_each_use(inner, visit);
    for (ValueId& id : attribute.graph->outputs) visit(id);
  }
}

void for_each_graph(Graph& graph, const std::function<void(Graph&)>& visit) {
  for (const Node& node : graph.nodes) {
    for (const Attribute& attribute : node.attributes) {
      if (attribute.graph) for_each_graph(*attribute.graph, visit);
    }
  }
  visit(graph);
}

std::vector<std::int32_t> count_uses(Program& program) {
  std::vector<std::int32_t> uses(program.constants.size());
  for (Node& node : program.graph.nodes) for_each_use(node, [&](ValueId id) { ++uses[id]; });
  for (const ValueId id : program.graph.outputs) ++uses[id];
  return uses;
}

}  // namespace plait::onnx
