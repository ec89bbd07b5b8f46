#include <thread>

#include "tests/core/onnx/graph_test.h"

namespace plait::test {
namespace {

class OnnxRunning : public GraphTest {
 protected:
  /// From x [n, 32] and z [n, 32].
  static onnx::Model network() {
    GraphBuilder graph;
    graph.input("x", {kFloat32, {-1, 32}})
        .input("z", {kFloat32, {-1, 32}})
        .constant("w", noise_of({32, 32}));
    graph.node("a", "MatMul", "x,w")
        .node("b", "Tanh", "a")
        .node("c", "Sub", "b,z")
        .node("shape", "Shape", "c");
    graph.node("t", "Transpose", "c")
        .node("y", "Reshape", "t,shape")
        .output("y")
        .output("shape")
        .output("x");
    return load_bytes(graph.file(), {device()});
  }
  static Tensor expected(const Tensor& x) {
    return (tanh(matmul(x, noise_of({32, 32}))) - x).transpose(0, 1).reshape(x.sizes());
  }
};
PLAIT_TEST_ON_EVERY_DEVICE(OnnxRunning);

TEST_P(OnnxRunning, OutputsAreNewTensorsInTheGraphsOrder) {
  const Tensor x = noise_of({32, 5}).to(device()).transpose(0, 1);
  const onnx::Outputs outputs = network().run({{"z", x}, {"x", x}});
  EXPECT_VALUES(outputs[0], expected(x.cpu()).to_vector<double>(), 1e-4);
  EXPECT_VALUES(outputs["shape"], {5, 32});
  EXPECT_TRUE(outputs[2].equal(x) && outputs[2].is_contiguous() &&
              outputs[2].data_ptr() != x.data_ptr());
  EXPECT_ERROR(OutOfRange, "no \"Y\"; the graph gives \"y\", \"shape\", \"x\"", outputs["Y"]);
}

TEST_P(OnnxRunning, AWrongInputIsAnsweredWithWhatTheGraphExpects) {
  const onnx::Model model = network();
  const Tensor x = ones({2, 32});
  EXPECT_ERROR(InvalidArgument,
               "no input \"X\"; the graph takes \"x\" f32[n, 32], \"z\" f32[n, 32]",
               model.run({{"X", x}}));
  EXPECT_ERROR(InvalidArgument, "the input \"z\" is missing", model.run({{"x", x}}));
  EXPECT_ERROR(InvalidArgument, "\"x\" is given twice", model.run({{"x", x}, {"x", x}}));
  EXPECT_ERROR(InvalidArgument, "\"x\" is f64[2, 32] but must be f32[n, 32]",
               model.run({{"x", x.to(kFloat64)}}));
  EXPECT_ERROR(InvalidArgument, "\"x\" is f32[32] but must be f32[n, 32]",
               model.run({{"x", x[0]}}));
  EXPECT_ERROR(InvalidArgument, "n is 2 in the input \"x\" but 3 in \"z\"",
               model.run({{"x", x}, {"z", ones({3, 32})}}));
}

TEST_P(OnnxRunning, ThreadsShareAModel) {
  const onnx::Model model = network();
  std::vector<std::jthread> threads;
  for (int i = 1; i <= 3; ++i) {
    threads.emplace_back([&, i] {
      for (int turn = 1; turn <= 4; ++turn) {
        const Tensor x = noise_of({i * turn, 32});
        EXPECT_VALUES(model.run({{"x", x}, {"z", x}})[0], expected(x).to_vector<double>(), 1e-4);
      }
    });
  }
}

TEST_P(OnnxRunning, AnEndlessLoopCanBeCancelled) {
  struct Impatience : Cancellation {
    bool is_requested() override { return ++asked > 100; }
    int asked = 0;
  } impatience;
  GraphBuilder graph;
  graph.input("x")
      .node("y", "Loop", ",,x",
            {{"body", GraphBuilder().input("i").input("go").input("v").output("go").output("v")}})
      .output("y");
  EXPECT_ERROR(
      Cancelled, "run: the call was cancelled",
      load_bytes(graph.file(), {device()}).run({{"x", ones(1)}}, {{.cancellation = &impatience}}));
}

TEST_P(OnnxRunning, RandomOperatorsDrawAnewUnlessSeeded) {
  GraphBuilder graph;
  graph.constant("k", ones(80))
      .node("a", "RandomNormalLike", "k")
      .node("b", "RandomNormalLike", "k")
      .node("y", "Sub", "a,b")
      .output("y");
  const onnx::Model model = load_bytes(graph.file(), {device()});
  EXPECT_FALSE(model.run({})[0].equal(model.run({})[0]));
  EXPECT_TRUE(model.run({}, {.seed = 1})[0].equal(model.run({}, {.seed = 1})[0]));
}

TEST(OnnxMemory, ASecondRunAllocatesOnlyItsOutputs) {
  GraphBuilder graph;
  graph.input("x")
      .constant("w", noise_of({8, 8, 3}))
      .node("a", "Conv", "x,w")
      .node("b", "Softplus", "a")
      .node("c", "Concat", "a,b", {{"axis", 2}});
  graph.node("d", "MaxPool", "c", {{"kernel_shape", 2}}).node("y", "Softmax", "d").output("y");
  const onnx::Model model = load_bytes(graph.file());
  const Tensor x = noise_of({2, 8, 500});
  const Tensor first = model.run({{"x", x}})[0];
  const std::uint64_t before = cpu_allocator()->stats().allocations;
  const Tensor second = model.run({{"x", x}})[0];
  EXPECT_EQ(cpu_allocator()->stats().allocations - before, 1U);
  EXPECT_TRUE(second.equal(first));
}

}  // namespace
}  // namespace plait::test
