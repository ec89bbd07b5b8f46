#include <set>

#include "tests/core/onnx/graph_test.h"

namespace plait::test {
namespace {

class OnnxFusing : public GraphTest {
 protected:
  /// The operators that run, after checking that they give what the graph as written does.
  std::string operators_for(const Tensor& x, double tolerance = 1e-4) const {
    const std::string file = GraphBuilder(graph).input("x").output("y").file();
    std::vector<onnx::OperatorCount> times;
    const Tensor fused = load_bytes(file, {device()}).run({{"x", x}}, {.profile = &times})[0];
    const Tensor plain = load_bytes(file, {.optimize = false}).run({{"x", x}})[0];
    EXPECT_EQ(fused.spec(), plain.spec());
    EXPECT_VALUES(fused, plain.to_vector<double>(), tolerance);
    std::multiset<std::string> names;
    for (const onnx::OperatorCount& op : times) {
      for (int i = 0; i < op.count; ++i) names.insert(op.name);
    }
    std::string text;
    for (const std::string& name : names) text += (text.empty() ? "" : " ") + name;
    return text;
  }

  GraphBuilder graph;
};
PLAIT_TEST_ON_EVERY_DEVICE(OnnxFusing);

TEST_P(OnnxFusing, ConstantsAreFoldedAndEqualNodesMerged) {
  graph.constant("k", noise_of(80))
      .node("e", "Exp", "k")
      .node("a", "Sub", "x,e")
      .node("b", "Sub", "x,e");
  graph.node("c", "Identity", "b").node("unused", "Sin", "x").node("y", "Mul", "a,c");
  EXPECT_EQ(operators_for(noise_of({2, 80})), "Mul Sub");
}

TEST_P(OnnxFusing, ALayerIsOneProductWhateverItsBiasAndResidualBroadcastTo) {
  for (const Dims& bias : {Dims(20), Dims(1)}) {
    for (const Dims& residual : {Dims(7, 20), Dims(2, 1, 1)}) {
      graph = {};
      graph.constant("w", noise_of({12, 20}))
          .constant("b", noise_of(bias))
          .constant("r", noise_of(residual));
      graph.constant("root", full({}, std::sqrt(2.)))
          .constant("one", ones({}))
          .constant("half", full({}, 0.5));
      graph.node("p", "MatMul", "x,w")
          .node("s", "Add", "b,p")
          .node("d", "Div", "s,root")
          .node("e", "Erf", "d");
      graph.node("f", "Add", "e,one")
          .node("g", "Mul", "s,f")
          .node("h", "Mul", "g,half")
          .node("y", "Add", "r,h");
      EXPECT_EQ(operators_for(noise_of({7, 12})), "MatMul");
    }
  }
}

TEST_P(OnnxFusing, AProductThatIsReadTwiceKeepsItsValue) {
  graph.constant("w", noise_of({12, 20}))
      .node("p", "MatMul", "x,w")
      .node("r", "Relu", "p")
      .node("y", "Sub", "r,p");
  EXPECT_EQ(operators_for(noise_of({7, 12})), "MatMul Relu Sub");
}

TEST_P(OnnxFusing, ANormAlongAnyAxisIsOneNode) {
  for (const std::int64_t axis : {-1, 1}) {
    for (const Dims& scale : {Dims(6), Dims(1, 6, 1), Dims(3, 1, 1, 1)}) {
      graph = {};
      graph.constant("axes", longs({axis}))
          .constant("two", full({}, 2))
          .constant("eps", full({}, 1e-3));
      graph.constant("s", noise_of(scale))
          .node("m", "ReduceMean", "x,axes")
          .node("d", "Sub", "x,m")
          .node("q", "Pow", "d,two");
      graph.node("v", "ReduceMean", "q,axes")
          .node("e", "Add", "v,eps")
          .node("r", "Sqrt", "e")
          .node("n", "Div", "d,r");
      graph.node("t", "Mul", "n,s").node("y", "Add", "t,s");
      EXPECT_EQ(operators_for(noise_of({2, 6, 6})), "plait.Norm");
      EXPECT_EQ(operators_for(noise_of({2, 6, 6}).transpose(1, 2)), "plait.Norm");
    }
  }
}

TEST_P(OnnxFusing, AttentionIsOneNodeEvenWhereItsOperandsBroadcast) {
  for (const Dims& mask : {Dims(2, 1, 1, 9), Dims(2, 1, 1, 1, 1)}) {
    for (const Dims& key : {Dims(2, 3, 4, 9), Dims(4, 9)}) {
      graph = {};
      graph.constant("k", noise_of(key))
          .constant("v", noise_of({2, 3, 9, 5}))
          .constant("two", full({}, 2));
      graph.constant("mask", where(noise_of(mask) > 0, 0, std::numeric_limits<float>::lowest()));
      graph.node("q", "Mul", "x,two")
          .node("s", "MatMul", "q,k")
          .node("d", "Div", "s,two")
          .node("a", "Add", "mask,d");
      graph.node("p", "Softmax", "a").node("y", "MatMul", "p,v");
      EXPECT_EQ(operators_for(noise_of({2, 3, 7, 4})), "plait.Attention");
    }
  }
}

TEST_P(OnnxFusing, ASoftmaxAxisCountsWithTheAxesThatAMaskAdds) {
  graph.constant("k", noise_of({2, 4, 4})).constant("mask", noise_of({3, 1, 1, 4}));
  graph.node("s", "MatMul", "x,k").node("a", "Add", "s,mask");
  graph.node("p", "Softmax", "a", {{"axis", 3}}).node("y", "MatMul", "p,k");
  EXPECT_EQ(operators_for(noise_of({2, 7, 4})), "plait.Attention");
}

TEST_P(OnnxFusing, AConvolutionThatOnnxRuntimeFusedIsOneAgain) {
  graph.constant("w", noise_of({4, 4, 1, 1}));
  graph.node("c", "com.microsoft.FusedConv", "x,w,,x", {{"activation", "Relu"}});
  graph.node("d", "com.microsoft.FusedConv", "c,w")
      .node("y", "Clip", "d", {{"min", 0.}, {"max", 2.}});
  EXPECT_EQ(operators_for(noise_of({2, 4, 5, 6})), "Conv Conv");
  EXPECT_ERROR(Unsupported, "the activation \"Loop\"",
               run_node("com.microsoft.FusedConv", {ones({1, 1, 1}), ones({1, 1, 1})},
                        {{"activation", "Loop"}}));
}

TEST_P(OnnxFusing, AResidualBlockIsOneConvolution) {
  graph.constant("w", noise_of({4, 4, 3, 3}))
      .constant("s", noise_of(4))
      .constant("v", abs(noise_of(4)))
      .constant("k", noise_of({4, 1, 1}));
  graph.node("c", "Conv", "x,w", {{"auto_pad", "SAME_UPPER"}})
      .node("n", "BatchNormalization", "c,s,v,s,v");
  graph.node("m", "Mul", "k,n")
      .node("a", "Add", "m,k")
      .node("r", "Add", "a,x")
      .node("y", "Clip", "r,low,high");
  graph.constant("low", zeros({})).constant("high", full({}, 6));
  EXPECT_EQ(operators_for(noise_of({2, 4, 5, 6})), "Conv");
}

TEST_P(OnnxFusing, ADynamicallyQuantizedLayerMultipliesCodes) {
  graph.constant("w", (noise_of({33, 20}) * 30).to(kInt8))
      .constant("z", (noise_of(20) * 3).to(kInt8))
      .constant("s", noise_of(20) / 50);
  graph.node("q,scale,zero", "DynamicQuantizeLinear", "x").node("p", "MatMulInteger", "q,w,zero,z");
  graph.node("f", "Cast", "p", {{"to", 1}})
      .node("both", "Mul", "scale,s")
      .node("m", "Mul", "f,both")
      .node("y", "Add", "m,s");
  EXPECT_EQ(operators_for(noise_of({7, 33})),
            "DynamicQuantizeLinear com.microsoft.MatMulIntegerToFloat");
}

}  // namespace
}  // namespace plait::test
