// The last steps of loading, which put the weights where and as they are needed.

#include <unordered_map>

#include "budget.h"
#include "operators/table.h"

namespace plait::onnx {
namespace {

/// Weights that have been packed would otherwise stay in the allocator's cache beside their copies.
void release_idle_memory() {
  constexpr std::size_t kMostIdle = 16 << 20;
  if (cpu_allocator()->stats().cached_bytes > kMostIdle) cpu_allocator()->trim();
}

/// A value from an outer graph lives until the node that has the inner one is done.
void find_last_uses(Graph& graph) {
  std::unordered_map<ValueId, Node*> last;
  for (const ValueId id : graph.inputs) last[id] = nullptr;
  for (Node& node : graph.nodes) {
    for_each_use(node, [&](ValueId id) {
      if (last.contains(id)) last[id] = &node;
    });
    for (const ValueId id : node.outputs) last[id] = &node;
  }
  for (const ValueId id : graph.outputs) last.erase(id);
  for (const auto& [id, node] : last) {
    if (id != kAbsent && node != nullptr) node->last_uses.push_back(id);
  }
}

}  // namespace

void prepare(Program& program, const Context& context) {
  std::vector<std::int32_t> uses = count_uses(program);
  Frame frame(program, program.device, context);
  // Unpacking codes of a few bits takes many times their size, but only for a moment.
  if (program.device.is_cpu())
    frame.options.context.allocator = std::make_shared<Budget>(program, true);
  std::unordered_map<std::string, std::any> shared;
  for_each_graph(program.graph, [&](Graph& graph) {
    for (Node& node : graph.nodes) {
      if (node.op->prepare == nullptr) continue;
      ValueIds weights;
      for (std::size_t i = 0; node.op->weights >> i != 0; ++i) {
        weights.push_back((node.op->weights >> i & 1) != 0 ? node.input(i) : kAbsent);
      }
      const std::optional<std::string> key = signature(node, weights);
      if (!key || !program.are_fixed(weights)) continue;
      check_cancelled(context);
      for (const ValueId id : weights) frame.get(id);  // a file's errors are not the node's
      std::any& made = shared[*key];
      try {
        if (!made.has_value()) made = Call(frame, node).prepare();
      } catch (const Error& error) {
        if (error.code() == ErrorCode::OutOfMemory && program.device.is_cpu()) continue;
        throw_cause(error.code(), join_text("has a bad ", node.op->name, " ", quote(node.name),
                                            ": ", error.what()));
      }
      node.prepared = made;
      for (std::size_t i = 0; i < weights.size(); ++i) {
        if (weights[i] == kAbsent) continue;
        node.inputs[i] = kAbsent;
        if (!node.prepared_dtype)
          node.prepared_dtype = program.constant(weights[i])->stored.spec.dtype;
        if (--uses[weights[i]] == 0) program.constants[weights[i]].reset();
      }
      release_idle_memory();
    }
  });
}

void place(Program& program, const Context& context) {
  for (const std::unique_ptr<Constant>& constant : program.constants) {
    if (!constant) continue;
    check_cancelled(context);
    release_idle_memory();
    const Tensor& tensor = constant->tensor();
    if (program.device.is_cpu()) continue;
    (tensor.numel() > kMostOnHost ? constant->value.tensor : constant->on_device) =
        tensor.to(program.device, context);
  }
  for_each_graph(program.graph, find_last_uses);
}

}  // namespace plait::onnx
