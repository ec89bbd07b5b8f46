#pragma once

#include <plait/ops/generate.h>

#include "graph.h"

namespace plait::onnx {

/// With more elements than this, a tensor is data and no shape, and belongs on the model's device.
inline constexpr std::int64_t kMostOnHost = 64;

/// The values of one run.
class Frame {
 public:
  Frame(const Program& program, Device device, const Context& context);

  const Value& get(ValueId id) const;
  void set(ValueId id, Value value);

  /// Returns the graph's outputs.
  std::vector<Value> run(const Graph& graph, std::vector<Value> inputs);
  /// An error gains the node's name.
  void run(const Node& node);

  const Program& program;
  Device device;
  OpOptions options;
  Generator generator{0};
  /// Null unless the run is profiled.
  std::map<std::string_view, OperatorCount>* times = nullptr;

 private:
  /// Few values are alive at once, so each has a slot only while it is.
  std::vector<std::int32_t> slots_;
  std::vector<std::unique_ptr<Value>> values_;
  std::vector<std::int32_t> free_;
  double inner_seconds_ = 0;
};

}  // namespace plait::onnx
