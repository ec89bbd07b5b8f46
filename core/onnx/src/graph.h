#pragma once

// A model as it runs. Its values have one numbering through all of its graphs, so a subgraph reads
// an outer value as it reads its own.

#include <plait/nn/weight.h>

#include <any>

#include "source.h"

namespace plait::onnx {

using ValueId = std::int32_t;
using ValueIds = std::vector<ValueId>;
/// An optional input or output that is left out.
inline constexpr ValueId kAbsent = -1;

struct Graph;
struct Operator;

/// A tensor or a sequence, or neither for an empty optional.
struct Value {
  Tensor tensor = {};
  std::shared_ptr<const std::vector<Tensor>> sequence = {};
};

/// A single value is a list of one.
struct Attribute {
  std::string name = {};
  Ints ints = {};
  std::vector<float> floats = {};
  std::vector<std::string> strings = {};
  Tensor tensor = {};
  std::shared_ptr<Graph> graph = {};
};

/// What follows a product and is fused into it. The bias and the residual are the two inputs after
/// the operator's own.
struct Epilogue {
  nn::Activation activation = nn::Activation::None;
  /// Whether that comes after the residual.
  bool activates_last = false;
  /// The most that `Relu` gives.
  std::optional<float> ceiling = {};
};

struct Node {
  const Attribute* find(std::string_view attribute) const;
  ValueId input(std::size_t i) const { return i < inputs.size() ? inputs[i] : kAbsent; }

  const Operator* op = nullptr;
  std::string name = {};
  std::int64_t opset = 0;
  ValueIds inputs = {}, outputs = {};
  std::vector<Attribute> attributes = {};
  Epilogue epilogue = {};
  /// What `Operator::prepare` made of constant inputs, which are then absent.
  std::any prepared = {};
  /// That of the first of them.
  std::optional<ScalarType> prepared_dtype = {};
  /// The values that nothing needs once it has run.
  ValueIds last_uses = {};
};

struct Graph {
  ValueIds inputs, outputs;
  /// Of the outputs, for a loop that never runs.
  std::vector<ValueInfo> declared;
  /// Each comes after those whose outputs it reads.
  std::vector<Node> nodes;
};

struct Constant {
  /// Reads it first if need be, which only loading does.
  const Tensor& tensor();

  Stored stored = {};
  Value value = {};
  /// On a GPU, a small constant is kept on the host too, for the arithmetic of shapes.
  Tensor on_device = {};
};

struct Program {
  ValueId add_value();
  ValueId add_constant(const Tensor& tensor);
  void set_constant(ValueId id, const Tensor& tensor);
  /// Null unless it is one.
  Constant* constant(ValueId id) const { return id == kAbsent ? nullptr : constants[id].get(); }
  /// Whether each is constant or absent.
  bool are_fixed(const ValueIds& ids) const;

  Graph graph;
  /// An entry for each value.
  std::vector<std::unique_ptr<Constant>> constants;
  Device device = Device::cpu();
  Summary summary;
  /// Of all the tensors in its files.
  double stored_bytes = 0;
};

/// Visits each value that the node reads, with those that its subgraphs read.
void for_each_use(Node& node, const std::function<void(ValueId&)>& visit);
/// Visits a graph after all the graphs within it.
void for_each_graph(Graph& graph, const std::function<void(Graph&)>& visit);
/// For each value, how often it is read or is the output of a graph.
std::vector<std::int32_t> count_uses(Program& program);

/// Equal for nodes that compute the same from these inputs. Empty if that is hard to tell.
std::optional<std::string> signature(const Node& node, const ValueIds& inputs);

// The steps of loading, in their order.

/// Checks the file, and expands its functions. Its summary lists what is not supported.
Program link(Source& source, bool reads_tensors, const Context& context);
/// Puts standard nodes in the place of those that ONNX Runtime fused.
void take_apart(Program& program);
/// Folds constants, and merges nodes that are the same.
void simplify(Program& program, const Context& context);
void remove_unused(Program& program);
void fuse_formulas(Program& program, const Context& context);
void fuse_epilogues(Program& program);
/// Packs the weights of the operators that can use that.
void prepare(Program& program, const Context& context);
/// Reads the remaining constants to the device, and finds each value's last use.
void place(Program& program, const Context& context);

}  // namespace plait::onnx
