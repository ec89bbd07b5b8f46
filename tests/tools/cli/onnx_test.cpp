#include <plait/io/npy.h>
#include <plait/io/safetensors.h>

#include "tests/core/onnx/graph_builder.h"
#include "tests/support/expect_values.h"
#include "tests/tools/cli/command.h"

namespace plait::test {
namespace {

class RunCommand : public Command {
 protected:
  RunCommand() {
    GraphBuilder graph;
    graph.input("a", {kFloat32, -1})
        .input("b", {kFloat32, -1})
        .node("sum", "Add", "a,b")
        .node("less", "Neg", "a");
    write("m.onnx", graph.output("sum").output("less").file());
    io::save_npy(from_values({1.F, 2.F}), path("a.npy"));
    io::save_safetensors({{"b", from_values({10.F, 20.F})}}, path("b.safetensors"));
  }

  static Arguments run_with(Arguments more) {
    more.insert(more.begin(), {"run", "m.onnx", "--input", "a=a.npy", "--input", "b.safetensors"});
    return more;
  }
};

TEST_F(RunCommand, WritesOrPrintsTheOutputs) {
  EXPECT_EQ(output_of(run_with({"--output", "y.safetensors"})), "");
  EXPECT_VALUES(io::load_safetensors(path("y.safetensors")).at("sum"), {11, 22});
  EXPECT_TRUE(mentions(output_of(run_with({"--tensor", "less", "--output", "y.npy", "--profile"})),
                       "Neg "));
  EXPECT_VALUES(io::load_npy(path("y.npy")), {-1, -2});
  EXPECT_TRUE(mentions(output_of(run_with({})), "sum =\n[11, 22]"));
}

TEST_F(RunCommand, SaysWhatTheGraphTakesAndGives) {
  EXPECT_TRUE(mentions(error_of({"run", "m.onnx"}), "the graph takes \"a\" f32[n], \"b\" f32[n]"));
  EXPECT_TRUE(mentions(error_of({"run", "m.onnx", "--input", "a.npy"}), "as NAME=FILE"));
  EXPECT_TRUE(
      mentions(error_of(run_with({"--output", "y.npy"})), "--tensor from \"sum\", \"less\""));
  EXPECT_TRUE(
      mentions(error_of(run_with({"--output", "y.pt"})), "must end in .safetensors or .npy"));
}

TEST_F(RunCommand, InspectShowsAGraphUnderAnyName) {
  write("blob", GraphBuilder()
                    .input("x", {kInt64, {-1, 3}})
                    .node("y", "StringSplit", "x")
                    .output("y")
                    .file());
  const std::string text = output_of({"inspect", "blob"});
  for (const char* part :
       {"ONNX, opset 21", "i64[n, 3]", "1  StringSplit", "not supported: StringSplit"})
    EXPECT_TRUE(mentions(text, part));
  EXPECT_TRUE(
      mentions(output_of({"inspect", "m.onnx", "--json"}), R"("operators": {"Add": 1, "Neg": 1})"));
  write("cut.onnx", contents("m.onnx").substr(0, 20));
  EXPECT_TRUE(mentions(error_of({"inspect", "cut.onnx"}), "cut short"));
}

}  // namespace
}  // namespace plait::test
