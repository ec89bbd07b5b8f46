// The onnx package's node tests, in tests/peers, cover every operator. These are the cases where
// runtimes go wrong, and one of each kind for the GPU.

#include <fstream>

#include "tests/core/onnx/graph_test.h"

namespace plait::test {
namespace {

class OnnxOperators : public GraphTest {
 protected:
  static void expect_near(const Tensor& got, const Tensor& wanted) {
    EXPECT_EQ(got.spec(), wanted.spec());
    EXPECT_VALUES(got, wanted.to_vector<double>(), 1e-4);
  }
};
PLAIT_TEST_ON_EVERY_DEVICE(OnnxOperators);

TEST_P(OnnxOperators, SoftmaxBeforeOpset13TakesAllLaterAxes) {
  EXPECT_VALUES(run_node("Softmax", {zeros({1, 2, 3})}, {{"axis", 1}}, 11), std::vector(6, 1. / 6),
                1e-6);
  EXPECT_VALUES(run_node("Softmax", {zeros({1, 2, 3})}, {{"axis", 1}}, 13), std::vector(6, 0.5));
}

TEST_P(OnnxOperators, OverhangIsNotPaddingAndPaddingNeverWins) {
  EXPECT_VALUES(
      run_node("AveragePool", {floats({3, 6, 9, 12}, {1, 1, 4})},
               {{"kernel_shape", 3}, {"strides", 2}, {"ceil_mode", 1}, {"count_include_pad", 1}}),
      {6, 10.5}, 1e-6);
  EXPECT_VALUES(
      run_node("MaxPool", {floats({-1, -2, -3}, {1, 1, 3})},
               {{"kernel_shape", 2}, {"strides", 2}, {"pads", Dims(1, 1)}, {"ceil_mode", 1}}),
      {-1, -2});
}

TEST_P(OnnxOperators, AnEmptyBatchAndAListedBoundKeepTheirShapes) {
  EXPECT_EQ(run_node("DepthToSpace", {ones({0, 8, 1, 3})}, {{"blocksize", 2}}).sizes(),
            Dims(0, 2, 2, 6));
  EXPECT_EQ(run_node("Clip", {ones({}), zeros(1)}).dim(), 0);
}

TEST_P(OnnxOperators, ProductsOfCodesDoNotSaturate) {
  const Tensor x = full({1, 2}, 255, {.dtype = kUInt8});
  const Tensor weight = full({2, 1}, 127, {.dtype = kInt8});
  EXPECT_VALUES(run_node("MatMulInteger", {x, weight}), {64770});
  EXPECT_VALUES(run_node("com.microsoft.MatMulIntegerToFloat", {x, weight, ones({}), full({}, -1)}),
                {-64770});
}

TEST_P(OnnxOperators, QuantizingRoundsToEvenBeforeTheZeroPoint) {
  EXPECT_VALUES(
      run_node("QuantizeLinear", {floats({1, 3, 5, -1}), full({}, 2), ones({}, {.dtype = kInt8})}),
      {1, 3, 3, 1});
}

TEST_P(OnnxOperators, AReductionOverNoAxesStillSquares) {
  EXPECT_VALUES(run_node("ReduceSumSquare", {floats({2, -3})}, {{"noop_with_empty_axes", 1}}),
                {4, 9});
}

TEST_P(OnnxOperators, AMeanOfHalvesDoesNotOverflowOnTheWay) {
  const Tensor x = full(1, 60000, {.dtype = kFloat16});
  EXPECT_VALUES(run_node("Mean", {x, x}), {60000});
}

TEST_P(OnnxOperators, SlicesGoBackwards) {
  const auto sliced = [](std::int64_t start, std::int64_t end) {
    return run_node("Slice", {floats({1, 2, 3}), longs({start}), longs({end}), {}, longs({-1})});
  };
  EXPECT_VALUES(sliced(-1, -INT64_MAX), {3, 2, 1});
  EXPECT_VALUES(sliced(0, 3), {});
}

TEST_P(OnnxOperators, ResizeSeesAnExactTie) {
  EXPECT_VALUES(
      run_node("Resize", {arange(14), {}, {}, longs({9})}, {{"nearest_mode", "round_prefer_ceil"}}),
      {0, 2, 3, 5, 7, 8, 10, 11, 13});
}

TEST_P(OnnxOperators, ASymmetricResizeKeepsTheMiddleExactly) {
  for (const char* rounding : {"floor", "ceil"}) {
    const auto middle = [&](float scale, std::int64_t at) {
      return run_node("Resize", {floats({5, 6, 7}), {}, floats({scale})},
                      {{"coordinate_transformation_mode", "half_pixel_symmetric"},
                       {"nearest_mode", rounding}})[at];
    };
    EXPECT_VALUES(middle(0.6F, 0), {6});
    EXPECT_VALUES(middle(1.3F, 1), {6});
  }
}

TEST_P(OnnxOperators, ResizeCropsEvenWhereItKeepsTheSize) {
  EXPECT_VALUES(
      run_node("Resize", {floats({0, 4, 8}), floats({0.25, 0.75}), {}, longs({3})},
               {{"coordinate_transformation_mode", "tf_crop_and_resize"}, {"mode", "linear"}}),
      {2, 4, 6});
}

TEST_P(OnnxOperators, SamePaddingIsNeverNegative) {
  EXPECT_VALUES(run_node("AveragePool", {floats({0, 1, 2, 3, 4, 5, 6, 7}, {1, 1, 8})},
                         {{"kernel_shape", 2}, {"strides", 4}, {"auto_pad", "SAME_UPPER"}}),
                {0.5, 4.5});
}

TEST_P(OnnxOperators, ALoneCausalQuerySeesThePastAndOneNewKey) {
  const Tensor query = zeros({1, 1, 1, 1});
  const Tensor fresh = floats({4, 100}, {1, 1, 2, 1});
  const Tensor past = full({1, 1, 1, 1}, 2);
  EXPECT_VALUES(
      run_node("Attention", {query, fresh, fresh, {}, past, past}, {{"is_causal", 1}}, 23), {3},
      1e-6);
}

TEST_P(OnnxOperators, AMaskOfOneKeyBroadcastsOnlyBeforeOpset24) {
  const Tensor values = floats({2, 4}, {1, 1, 2, 1});
  const std::vector<Tensor> inputs = {zeros({1, 1, 1, 1}), values, values, zeros({1, 1})};
  EXPECT_VALUES(run_node("Attention", inputs, {}, 23), {3}, 1e-6);
  EXPECT_VALUES(run_node("Attention", inputs, {}, 24), {2}, 1e-6);
}

TEST_P(OnnxOperators, MixedDtypesAreRefusedEvenInAPackedWeight) {
  const Tensor x = ones({16, 16});
  for (const char* op : {"Add", "Max", "Less", "MatMul"})
    EXPECT_ERROR(InvalidArgument, "must have one dtype", run_node(op, {x, x.to(kFloat16)}));
  EXPECT_ERROR(InvalidArgument, "must have one dtype", run_node("Where", {x > 0, x, x.to(kInt64)}));
}

TEST_P(OnnxOperators, GatheredRowsOfCodesHaveAScaleForEachBlock) {
  // The codes are 9 and 7 in turn, around the zero point 8.
  const Tensor y =
      run_node("com.microsoft.GatherBlockQuantized",
               {full({2, 16}, 0x79, {.dtype = kUInt8}), longs({1}), floats({1, 2, 3, 4}, {2, 2})},
               {{"block_size", 16}});
  EXPECT_VALUES(y.narrow(1, 14, 4), {3, -3, 4, -4});
}

TEST_P(OnnxOperators, SimplifiedLayerNormalizationDoesNotCentre) {
  EXPECT_VALUES(
      run_node("SimplifiedLayerNormalization", {floats({1, 7}), ones(2)}, {{"epsilon", 0.}}),
      {0.2, 1.4}, 1e-6);
}

TEST_P(OnnxOperators, FourBitWeightsTakeScalesOfAnySign) {
  // Each row has the codes 9 and 7 in turn, around the zero point 8.
  const Tensor x = arange(16).view({1, 16});
  EXPECT_VALUES(run_node("com.microsoft.MatMulNBits",
                         {x, full({3, 1, 8}, 0x79, {.dtype = kUInt8}), floats({0.5, -2, 0})},
                         {{"K", 16}, {"N", 3}, {"block_size", 16}}) +
                    1,
                {-3, 17, 1});
}

TEST_P(OnnxOperators, ConvolutionsAreThoseOfFunctional) {
  const Tensor x = noise_of({2, 4, 6, 5});
  const std::vector<Attribute> attributes = {
      {"group", 2}, {"strides", Dims(2, 3)}, {"dilations", Dims(1, 2)}, {"pads", Dims(1, 0, 1, 0)}};
  const functional::ConvOptions options = {{2, 3}, {1, 0}, {1, 2}, 2};
  const Tensor weight = noise_of({4, 2, 3, 2});
  expect_near(run_node("Conv", {x, weight, noise_of(4)}, attributes),
              functional::conv2d(x, weight, noise_of(4), options));
  expect_near(run_node("ConvTranspose", {x, weight, noise_of(4)}, attributes),
              functional::conv_transpose2d(x, weight, noise_of(4), options));
}

TEST_P(OnnxOperators, IndicesCountFromTheEndAndAreChecked) {
  const Tensor table = arange(200).view({100, 2});
  EXPECT_VALUES(run_node("Gather", {table, longs({1, -1})}), {2, 3, 198, 199});
  EXPECT_ERROR(OutOfRange, "run: Gather \"y\": ", run_node("Gather", {table, longs({100})}));
  EXPECT_VALUES(run_node("ScatterND", {arange(100), longs({1, 1, -98}, {3, 1}), floats({3, 4, 5})},
                         {{"reduction", "mul"}})
                    .narrow(0, 0, 4),
                {0, 12, 10, 3});
}

TEST_P(OnnxOperators, ANegativeRealFrequencyHasThePhasePi) {
  const Tensor y = run_node("STFT", {floats({-1, -2, -3, -1}, {1, 4, 1}), longs({1}, {}), ones(4)});
  EXPECT_VALUES(y, {-7, 0, 2, 1, -1, 0}, 1e-6);
  EXPECT_VALUES(y.select(3, 1) > 0, {1, 1, 1});
}

TEST_P(OnnxOperators, EinsumIsAProduct) {
  const Tensor a = noise_of({3, 4, 7});
  const Tensor b = noise_of({5, 7});
  expect_near(run_node("Einsum", {a, b}, {{"equation", "...ik, jk -> ...ji"}}),
              matmul(b, a.transpose(1, 2)));
}

TEST_P(OnnxOperators, AnLstmStopsAtEachSequencesLength) {
  const Tensor x = noise_of({3, 2, 12});
  const Tensor w = noise_of({1, 20, 12});
  const Tensor r = noise_of({1, 20, 5});
  Tensor hidden = zeros({2, 5});
  Tensor cell = zeros({2, 5});
  std::vector<Tensor> steps;
  for (int t = 0; t < 3; ++t) {
    const auto gates =
        chunk(functional::linear(x[t], w[0]) + functional::linear(hidden, r[0]), 4, 1);
    cell = sigmoid(gates[2]) * cell + sigmoid(gates[0]) * tanh(gates[3]);
    hidden = sigmoid(gates[1]) * tanh(cell);
    steps.push_back(hidden * floats({1, t < 2 ? 1.F : 0.F}, {2, 1}));
  }
  expect_near(run_node("LSTM", {x, w, r, {}, from_values({3, 2})}), stack(steps).unsqueeze(1));
}

TEST_P(OnnxOperators, ALoopCarriesValuesAndSequencesAndSeesOuterOnes) {
  GraphBuilder body;
  body.input("i")
      .input("go")
      .input("total")
      .input("list")
      .node("next", "Add", "total,x")
      .node("longer", "SequenceInsert", "list,next");
  body.output("go").output("next").output("longer").output("i");
  GraphBuilder graph;
  graph.input("x")
      .input("n")
      .node("none", "SequenceEmpty", "")
      .node("sum,all,turns", "Loop", "n,,x,none", {{"body", body}});
  graph.node("stacked", "ConcatFromSequence", "all", {{"axis", 0}, {"new_axis", 1}})
      .output("sum")
      .output("stacked")
      .output("turns");
  const auto outputs =
      load_bytes(graph.file(), {device()}).run({{"x", ones(100)}, {"n", longs({3}, {})}});
  EXPECT_VALUES(outputs["sum"], std::vector(100, 4.));
  EXPECT_VALUES(outputs["stacked"].select(1, 0), {2, 3, 4});
  EXPECT_VALUES(outputs["turns"], {0, 1, 2});
}

TEST_P(OnnxOperators, ABranchThatIsNotTakenCannotFail) {
  GraphBuilder graph;
  graph.input("c").constant("k", floats({1, 2, 3})).constant("shape", longs({2}));
  graph
      .node("y", "If", "c",
            {{"then_branch", GraphBuilder().node("a", "Neg", "k").output("a")},
             {"else_branch", GraphBuilder().node("b", "Reshape", "k,shape").output("b")}})
      .output("y");
  const onnx::Model model = load_bytes(graph.file(), {device()});
  EXPECT_VALUES(model.run({{"c", ones({}, {.dtype = kBool})}})[0], {-1, -2, -3});
  EXPECT_ERROR(InvalidArgument,
               "If \"y\": Reshape \"b\": ", model.run({{"c", zeros({}, {.dtype = kBool})}}));
}

TEST(OnnxManual, ListsTheOperatorsOfTheTable) {
  std::string list;
  for (const std::string& name : onnx::supported_operators())
    list += (list.empty() ? "" : ", ") + name;
  std::ifstream page(PLAIT_DOCS "/onnx.md");
  std::string text;
  for (std::string word; page >> word;) text += word + ' ';
  EXPECT_NE(text.find("<!-- operators --> " + list + ". "), std::string::npos)
      << "it should list:\n"
      << list;
}

}  // namespace
}  // namespace plait::test
