// Every name of <plait/onnx.h>, as a program would spell it.

#include <gtest/gtest.h>
#include <plait/onnx.h>

#include "tests/core/io/raw_files.h"
#include "tests/core/onnx/graph_builder.h"

namespace plait::test {
namespace {

class OnnxApi : public testing::Test, protected ScratchFiles {};

TEST_F(OnnxApi, Stays) {
  const std::string file =
      GraphBuilder().input("x", {kFloat32, {-1, 2}}).node("y", "Neg", "x").output("y").file();
  const onnx::LoadOptions options = {.device = Device::cpu(), .optimize = true};
  onnx::Model model = onnx::Model::load(std::as_bytes(std::span(file)), options, Context());
  model = onnx::Model::load(write("m.onnx", file), options, Context());
  EXPECT_EQ(model.device(), Device::cpu());

  const onnx::ValueInfo& input = model.inputs()[0];
  const std::vector<onnx::Extent> shape = input.shape.value_or(std::vector<onnx::Extent>(2));
  EXPECT_TRUE(input.name == "x" && input.dtype == kFloat32 && shape[0].name == "n" &&
              shape[1].size == 2);
  EXPECT_EQ(onnx::to_string(model.outputs()[0]), "?[..]");
  const onnx::Summary summary = onnx::inspect(path("m.onnx"));
  EXPECT_TRUE(summary.producer.empty() && summary.metadata.empty() && summary.unsupported.empty());
  EXPECT_EQ(model.external_files(), std::vector<std::string>());
  EXPECT_EQ(summary.opset, model.summary().opset);
  EXPECT_EQ(summary.inputs.size() + summary.outputs.size() + summary.operators.size(), 3U);
  EXPECT_EQ(onnx::supported_operators()[0], "Abs");

  std::vector<onnx::OperatorCount> times;
  const onnx::NamedTensor x = {"x", ones({1, 2})};
  const onnx::Outputs outputs =
      model.run({x}, onnx::RunOptions{.context = {}, .seed = 1, .profile = &times});
  EXPECT_TRUE(times[0].name == "Neg" && times[0].count == 1 && times[0].seconds >= 0);
  EXPECT_EQ(outputs.size(), 1U);
  for (const auto& [name, y] : outputs) EXPECT_TRUE(y.equal(outputs[name]) && y.equal(outputs[0]));
}

}  // namespace
}  // namespace plait::test
