#pragma once

#include <plait/functional.h>
#include <plait/onnx.h>

#include "tests/core/onnx/graph_builder.h"
#include "tests/support/device_test.h"
#include "tests/support/expect_error.h"
#include "tests/support/expect_values.h"

namespace plait::test {

inline onnx::Model load_bytes(const std::string& file, const onnx::LoadOptions& options = {}) {
  return onnx::Model::load(std::as_bytes(std::span(file)), options);
}

inline Tensor floats(std::initializer_list<float> values, const Dims& sizes = -1) {
  return from_values(values).view(sizes);
}
inline Tensor longs(std::initializer_list<std::int64_t> values, const Dims& sizes = -1) {
  return from_values(values).view(sizes);
}

inline Tensor noise_of(const Dims& sizes) {
  Generator generator(std::hash<Dims>()(sizes));
  return randn(sizes, generator);
}

class GraphTest : public DeviceTest {
 protected:
  /// One node, whose first input is the graph's and whose others are constants, or left out if they
  /// are undefined.
  static Tensor run_node(const std::string& op, const std::vector<Tensor>& inputs,
                         const std::vector<Attribute>& attributes = {}, int opset = 21) {
    GraphBuilder graph;
    std::string names = "x";
    for (std::size_t i = 1; i < inputs.size(); ++i) {
      const std::string name = inputs[i].defined() ? std::to_string(i) : "";
      if (inputs[i].defined()) graph.constant(name, inputs[i]);
      names += ',' + name;
    }
    graph.input("x").node("y", op, names, attributes).output("y");
    const Tensor y = load_bytes(graph.file(opset), {device()}).run({{"x", inputs[0]}})[0];
    EXPECT_EQ(y.device(), device());
    return y.cpu();
  }
};

}  // namespace plait::test
