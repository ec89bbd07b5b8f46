#include <numeric>
#include <unordered_map>

#include "budget.h"
#include "operators/table.h"

namespace plait::onnx {
namespace {

template <class T>
void append_list(std::string& key, const T* data, std::size_t count) {
  key.append(reinterpret_cast<const char*>(&count), sizeof(count));
  if (count > 0) key.append(reinterpret_cast<const char*>(data), count * sizeof(T));
}

class Simplifier {
 public:
  Simplifier(Program& program, const Context& context)
      : program_(program),
        uses_(count_uses(program)),
        same_(uses_.size()),
        budget_(std::make_shared<Budget>(program)),
        frame_(program, Device::cpu(), context) {
    std::iota(same_.begin(), same_.end(), 0);
    frame_.options.context.allocator = budget_;
  }

  void simplify(Graph& graph) {
    std::unordered_map<std::string, ValueIds> seen;
    std::vector<Node> kept;
    for (Node& node : graph.nodes) {
      check_cancelled(frame_.options.context);
      for (ValueId& id : node.inputs) id = id == kAbsent ? id : same_[id];
      for (const Attribute& attribute : node.attributes) {
        if (attribute.graph) simplify(*attribute.graph);
      }
      if (node.op->is("Identity") && node.outputs.size() == 1 && node.inputs[0] != kAbsent) {
        merge(node.outputs, node.inputs);
      } else if ((node.op->traits & kUnfoldable) != 0 ||
                 !(try_fold(node) || try_merge(node, seen))) {
        kept.push_back(std::move(node));
        continue;
      }
      for (const ValueId id : node.inputs) {
        if (id != kAbsent && --uses_[id] == 0) program_.constants[id].reset();
      }
    }
    graph.nodes = std::move(kept);
    for (ValueId& id : graph.outputs) id = same_[id];
  }

 private:
  void merge(const ValueIds& dropped, const ValueIds& kept) {
    for (std::size_t i = 0; i < dropped.size(); ++i) {
      if (dropped[i] == kAbsent) continue;
      same_[dropped[i]] = kept[i];
      uses_[kept[i]] += uses_[dropped[i]];
    }
  }

  bool try_merge(const Node& node, std::unordered_map<std::string, ValueIds>& seen) {
    const std::optional<std::string> key = signature(node, node.inputs);
    if (!key || std::ranges::count(node.outputs, kAbsent) > 0) return false;
    const auto [found, is_new] = seen.emplace(*key, node.outputs);
    if (!is_new) merge(node.outputs, found->second);
    return !is_new;
  }

  /// A node that fails is left for the run, which may never reach it.
  bool try_fold(const Node& node) {
    // Reading is paid for too, as a reduction takes long and makes little.
    const auto is_paid = [&](ValueId id) {
      return id == kAbsent || budget_->try_spend(program_.constant(id)->stored.spec.numel());
    };
    if (!program_.are_fixed(node.inputs) || !std::ranges::all_of(node.inputs, is_paid))
      return false;
    for (const ValueId id : node.inputs) frame_.get(id);  // a file's errors are not left for later
    bool folds = true;
    try {
      frame_.run(node);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::Cancelled) throw;
      folds = false;
    }
    for (const ValueId id : node.outputs) folds &= id == kAbsent || frame_.get(id).tensor.defined();
    for (const ValueId id : node.outputs) {
      const Tensor result = frame_.get(id).tensor;
      frame_.set(id, {});
      if (folds && id != kAbsent) set_constant(id, result);
    }
    return folds;
  }

  /// Equal small constants become one value, so that the nodes which read them can merge too.
  void set_constant(ValueId id, const Tensor& tensor) {
    if (tensor.numel() <= kMostOnHost && tensor.is_contiguous()) {
      std::string key = to_string(tensor.spec());
      append_list(key, static_cast<const char*>(tensor.data_ptr()), tensor.nbytes());
      ValueId& first = small_.emplace(key, id).first->second;
      if (first != id && program_.constant(first) != nullptr) return merge({id}, {first});
      first = id;
    }
    program_.set_constant(id, tensor);
  }

  Program& program_;
  std::vector<std::int32_t> uses_;
  /// For each value, the one that stands for it.
  ValueIds same_;
  std::unordered_map<std::string, ValueId> small_;
  std::shared_ptr<Budget> budget_;
  Frame frame_;
};

void remove_unused(Graph& graph, std::vector<bool>& is_used) {
  for (const ValueId id : graph.outputs) is_used[id] = true;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs,
                             [&](ValueId id) { return id != kAbsent && is_used[id]; })) {
      node->op = nullptr;
      continue;
    }
    for (const Attribute& attribute : node->attributes) {
      if (attribute.graph) remove_unused(*attribute.graph, is_used);
    }
    for (const ValueId id : node->inputs) {
      if (id != kAbsent) is_used[id] = true;
    }
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.op == nullptr; });
}

}  // namespace

std::optional<std::string> signature(const Node& node, const ValueIds& inputs) {
  std::string key = node.op->name;
  const std::int64_t counts[] = {node.opset, std::ssize(node.outputs)};
  append_list(key, counts, std::size(counts));
  append_list(key, inputs.data(), inputs.size());
  for (const Attribute& attribute : node.attributes) {
    if (attribute.tensor.defined() || attribute.graph) return std::nullopt;
    append_list(key, attribute.name.data(), attribute.name.size());
    append_list(key, attribute.ints.data(), attribute.ints.size());
    append_list(key, attribute.floats.data(), attribute.floats.size());
    for (const std::string& text : attribute.strings) append_list(key, text.data(), text.size());
  }
  return key;
}

void simplify(Program& program, const Context& context) {
  Simplifier(program, context).simplify(program.graph);
}

void remove_unused(Program& program) {
  std::vector<bool> is_used(program.constants.size());
  remove_unused(program.graph, is_used);
  for (std::size_t id = 0; id < is_used.size(); ++id) {
    if (!is_used[id]) program.constants[id].reset();
  }
}

}  // namespace plait::onnx
