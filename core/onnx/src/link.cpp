// From the file's names to numbered values and rows of the table of operators.

#include <set>
#include <unordered_map>

#include "graph.h"
#include "operators/table.h"
#include "refusal.h"

namespace plait::onnx {
namespace {

constexpr std::int64_t kLatestOpset = 29;
constexpr int kMostDepth = 32;
// Functions that call each other can make a small file stand for a huge graph.
constexpr std::int64_t kMostNodes = 1 << 20;
constexpr std::int64_t kMostExpansion = 256 << 20;

struct Scope;

/// An attribute of a function's call, with the scope in which its graph was written.
struct Argument {
  Bytes bytes;
  const Scope* scope;
};

struct Scope {
  const Scope* outer;
  const Opsets& opsets;
  const std::map<std::string_view, Argument>* arguments;
  int depth;
  std::unordered_map<std::string, ValueId> values = {};

  ValueId find(std::string_view name) const {
    if (name.empty()) return kAbsent;
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer) {
      const auto found = scope->values.find(std::string(name));
      if (found != scope->values.end()) return found->second;
    }
    damaged("nothing gives the value ", quote(name));
  }
};

bool has_word(std::string_view words, std::string_view word) {
  return !word.empty() &&
         join_text(" ", words, " ").find(join_text(" ", word, " ")) != std::string::npos;
}

/// Keeps the order that they have if that will do.
void sort_nodes(Graph& graph) {
  enum State : char { kNew, kOpen, kDone };
  std::unordered_map<ValueId, std::size_t> producers;
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const ValueId id : graph.nodes[i].outputs) producers[id] = i;
  }
  std::vector<State> states(graph.nodes.size());
  std::vector<Node> sorted;
  sorted.reserve(graph.nodes.size());
  for (std::size_t first = 0; first < states.size(); ++first) {
    for (std::vector<std::size_t> stack = {first}; !stack.empty();) {
      const std::size_t i = stack.back();
      if (states[i] != kNew) {
        if (std::exchange(states[i], kDone) == kOpen) sorted.push_back(std::move(graph.nodes[i]));
        stack.pop_back();
        continue;
      }
      states[i] = kOpen;
      for_each_use(graph.nodes[i], [&](ValueId id) {
        const auto found = producers.find(id);
        if (found == producers.end() || states[found->second] == kDone) return;
        if (states[found->second] == kOpen)
          damaged("the node ", quote(graph.nodes[i].name), " lies on a cycle");
        stack.push_back(found->second);
      });
    }
  }
  graph.nodes = std::move(sorted);
}

class Linker {
 public:
  Linker(Source& source, bool reads_tensors, const Context& context)
      : source_(source), reads_tensors_(reads_tensors), context_(context) {}

  Program run() {
    const ModelProto model = source_.model();
    for (const Bytes bytes : model.functions) {
      FunctionProto function = read_function(bytes);
      functions_[{function.domain, function.name, function.overload}] = std::move(function);
    }
    opsets_ = model.opsets;
    Summary& summary = program_.summary;
    summary.producer = model.producer;
    if (model.opsets.contains("")) summary.opset = model.opsets.at("");
    for (const auto& [key, value] : model.metadata) summary.metadata[std::string(key)] = value;
    program_.graph = link_graph(*model.graph, {nullptr, model.opsets, nullptr, 0});
    for (const auto& [name, count] : counts_) summary.operators.push_back({name, count});
    summary.unsupported.assign(unsupported_.begin(), unsupported_.end());
    return std::move(program_);
  }

 private:
  ValueId define(Scope& scope, std::string_view name) {
    if (name.empty()) return kAbsent;
    const ValueId id = program_.add_value();
    if (!scope.values.emplace(name, id).second)
      damaged("the value ", quote(name), " is given twice");
    return id;
  }

  std::optional<Stored> store(const TensorProto& tensor) {
    if (!Source::can_store(tensor.type)) {
      unsupported_.insert(join_text("the dtype ", type_name(tensor.type)));
      return std::nullopt;
    }
    Stored stored = source_.store(tensor);
    program_.stored_bytes += static_cast<double>(stored.spec.nbytes());
    return stored;
  }

  void declare(std::vector<ValueInfo>& list, const ValueProto& value) {
    if (!value.is_tensor)
      unsupported_.insert(join_text("the sequence, map or optional ", quote(value.info.name)));
    if (value.type != 0 && !value.info.dtype)
      unsupported_.insert(join_text("the dtype ", type_name(value.type)));
    list.push_back(value.info);
  }

  Graph link_graph(Bytes bytes, Scope scope) {
    const GraphProto proto = read_graph(bytes);
    if (proto.has_sparse_initializers) unsupported_.insert("sparse initializers");
    for (const Bytes initializer : proto.initializers) {
      const TensorProto tensor = read_tensor(initializer);
      const ValueId id = define(scope, tensor.name);
      std::optional<Stored> stored = store(tensor);
      if (id == kAbsent || !stored) continue;
      program_.constants[id] = std::make_unique<Constant>(Constant{std::move(*stored)});
    }
    Graph graph;
    const std::size_t first_input = program_.constants.size();
    for (const Bytes input : proto.inputs) {
      const ValueProto value = read_value(input);
      if (value.info.name.empty()) damaged("an input has no name");
      // Older files list their weights as inputs too.
      const auto found = scope.values.find(value.info.name);
      if (found != scope.values.end() && std::cmp_less(found->second, first_input)) continue;
      graph.inputs.push_back(define(scope, value.info.name));
      if (scope.depth == 0) declare(program_.summary.inputs, value);
    }
    link_nodes(graph, proto.nodes, scope);
    for (const Bytes output : proto.outputs) {
      const ValueProto value = read_value(output);
      if (value.info.name.empty()) damaged("an output has no name");
      graph.outputs.push_back(scope.find(value.info.name));
      if (graph.outputs.back() == kAbsent)
        damaged("the output ", quote(value.info.name), " is left out");
      graph.declared.push_back(value.info);
      if (scope.depth == 0) declare(program_.summary.outputs, value);
    }
    sort_nodes(graph);
    return graph;
  }

  void link_nodes(Graph& graph, const std::vector<Bytes>& nodes, Scope& scope) {
    if (scope.depth > kMostDepth) {
      throw_cause(ErrorCode::Unsupported,
                  "nests graphs and functions more than 32 deep, which is the limit");
    }
    if ((nodes_ += std::ssize(nodes) + 1) > kMostNodes) {
      throw_cause(ErrorCode::Unsupported, "has more than 2^20 nodes, which is the limit");
    }
    for (const Bytes bytes : nodes) {
      for (const std::string_view name : read_node(bytes).outputs) define(scope, name);
    }
    for (const Bytes bytes : nodes) {
      check_cancelled(context_);
      const NodeProto proto = read_node(bytes);
      const auto function = functions_.find({proto.domain, proto.op, proto.overload});
      if (function != functions_.end()) {
        expand(graph, proto, function->second, scope);
      } else {
        link_node(graph, proto, scope);
      }
    }
  }

  void charge(Bytes copied) {
    if ((expansion_ += std::ssize(copied)) <= kMostExpansion) return;
    throw_cause(ErrorCode::Unsupported,
                "has functions that expand to more than 256 MiB, which is the limit");
  }

  /// Empty if it refers to an attribute that the function's call leaves out.
  static std::optional<Argument> resolve(const AttributeProto& attribute, Bytes bytes,
                                         const Scope& scope) {
    if (attribute.reference.empty()) return Argument{bytes, &scope};
    if (scope.arguments == nullptr) damaged("an attribute outside a function refers to another");
    const auto found = scope.arguments->find(attribute.reference);
    return found == scope.arguments->end() ? std::nullopt : std::optional(found->second);
  }

  void expand(Graph& graph, const NodeProto& call, const FunctionProto& function,
              const Scope& caller) {
    if (call.inputs.size() > function.inputs.size() ||
        call.outputs.size() > function.outputs.size()) {
      damaged("a call of the function ", quote(call.op), " has too many inputs or outputs");
    }
    charge(function.whole);
    std::map<std::string_view, Argument> arguments;
    Scope scope = {nullptr, function.opsets, &arguments, caller.depth + 1};
    for (const Bytes bytes : call.attributes) {
      const AttributeProto attribute = read_attribute(bytes);
      if (const auto argument = resolve(attribute, bytes, caller))
        arguments[attribute.name] = *argument;
    }
    for (const Bytes bytes : function.defaults) {
      arguments.emplace(read_attribute(bytes).name, Argument{bytes, &scope});
    }
    nodes_ += std::ssize(function.inputs) + std::ssize(function.defaults);
    for (std::size_t i = 0; i < function.inputs.size(); ++i) {
      scope.values.emplace(function.inputs[i],
                           i < call.inputs.size() ? caller.find(call.inputs[i]) : kAbsent);
    }
    link_nodes(graph, function.nodes, scope);
    for (std::size_t i = 0; i < call.outputs.size(); ++i) {
      if (call.outputs[i].empty()) continue;
      graph.nodes.push_back({find_operator("Identity"),
                             std::string(call.outputs[i]),
                             0,
                             {scope.find(function.outputs[i])},
                             {caller.find(call.outputs[i])}});
    }
  }

  void link_node(Graph& graph, const NodeProto& proto, const Scope& scope) {
    const std::string name =
        proto.domain.empty() ? std::string(proto.op) : join_text(proto.domain, ".", proto.op);
    ++counts_[name];
    const Opsets& opsets = scope.opsets.contains(proto.domain) ? scope.opsets : opsets_;
    const auto opset = opsets.find(proto.domain);
    Node node = {find_operator(name), std::string(proto.name),
                 opset == opsets.end() ? 0 : opset->second};
    if (node.name.empty() && !proto.outputs.empty()) node.name = proto.outputs[0];
    for (const std::string_view input : proto.inputs) node.inputs.push_back(scope.find(input));
    for (const std::string_view output : proto.outputs) node.outputs.push_back(scope.find(output));
    if (node.op != nullptr && (node.op->traits & kInternal) != 0) node.op = nullptr;
    if (node.op == nullptr) unsupported_.insert(plain(name));
    for (const Bytes bytes : proto.attributes) link_attribute(node, bytes, scope);
    if (node.op == nullptr) return;
    check(node, proto.domain);
    graph.nodes.push_back(std::move(node));
  }

  void link_attribute(Node& node, Bytes bytes, const Scope& scope) {
    AttributeProto proto = read_attribute(bytes);
    const std::string_view name = proto.name;
    const std::optional<Argument> argument = resolve(proto, bytes, scope);
    if (!argument) return;
    if (!proto.reference.empty()) {
      charge(argument->bytes);
      proto = read_attribute(argument->bytes);
    }
    Attribute attribute = {std::string(name),
                           std::move(proto.ints),
                           std::move(proto.floats),
                           {proto.strings.begin(), proto.strings.end()}};
    if (proto.graph) {
      const Scope& outer = *argument->scope;
      attribute.graph = std::make_shared<Graph>(
          link_graph(*proto.graph, {&outer, outer.opsets, outer.arguments, scope.depth + 1}));
    }
    if (node.op == nullptr) return;
    if (!has_word(node.op->attributes, name)) {
      unsupported_.insert(join_text(node.op->name, " with the attribute ", plain(name)));
      return;
    }
    if (node.find(name) != nullptr) damaged("the node ", quote(node.name), " has ", name, " twice");
    if (has_word("to dtype output_dtype output_datatype", name) && attribute.ints.size() == 1 &&
        attribute.ints[0] != 0 && !dtype_of(attribute.ints[0])) {
      unsupported_.insert(join_text("the dtype ", type_name(attribute.ints[0])));
    }
    if (const auto stored = proto.tensor ? store(read_tensor(*proto.tensor)) : std::nullopt) {
      if (stored->is_widened) unsupported_.insert("4-bit integers in an attribute");
      if (reads_tensors_) attribute.tensor = stored->read();
    }
    node.attributes.push_back(std::move(attribute));
  }

  void check(Node& node, std::string_view domain) {
    const Operator& op = *node.op;
    if (node.opset < 1) damaged("it imports no opset for ", op.name);
    if (node.opset > (domain.empty() ? kLatestOpset : 1)) {
      unsupported_.insert(join_text("opset ", node.opset, domain.empty() ? "" : " of ", domain));
    } else if (node.opset < op.first_opset) {
      unsupported_.insert(join_text(op.name, " of opset ", node.opset));
      return;
    }
    while (!node.inputs.empty() && node.inputs.back() == kAbsent) node.inputs.pop_back();
    while (!node.outputs.empty() && node.outputs.back() == kAbsent) node.outputs.pop_back();
    if (std::ssize(node.inputs) < op.least_inputs) {
      damaged("the node ", quote(node.name), " has ", node.inputs.size(), " inputs, but ", op.name,
              " needs ", op.least_inputs);
    }
    if (std::ssize(node.inputs) > op.most_inputs) {
      unsupported_.insert(join_text(op.name, " with ", node.inputs.size(), " inputs"));
    }
    const bool dequantizes =
        op.is("DequantizeLinear") || op.is("com.microsoft.GatherBlockQuantized");
    for (const ValueId id : node.inputs) {
      const Constant* const constant = program_.constant(id);
      if (constant == nullptr || !constant->stored.is_widened || dequantizes) continue;
      unsupported_.insert(join_text(op.name, " of 4-bit integers"));
    }
  }

  Source& source_;
  bool reads_tensors_;
  const Context& context_;
  Program program_;
  Opsets opsets_;
  std::map<std::array<std::string_view, 3>, FunctionProto> functions_;
  std::map<std::string, std::int64_t> counts_;
  std::set<std::string> unsupported_;
  std::int64_t nodes_ = 0, expansion_ = 0;
};

}  // namespace

Program link(Source& source, bool reads_tensors, const Context& context) {
  return Linker(source, reads_tensors, context).run();
}

}  // namespace plait::onnx
